// Keeps what is typed in the note editor in this tab's storage until it is saved or discarded,
// and puts it back into a box that was drawn anew: on another page, or after a reload.

const BOX = ".st-key-note-editor textarea";
let lifetime;

function fill(box, text) {
  // React notices a value only if it is set past its own property.
  Object.getOwnPropertyDescriptor(HTMLTextAreaElement.prototype, "value").set.call(box, text);
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

export default function ({ data: { key, saved, done } }) {
  lifetime?.abort();
  const { signal } = (lifetime = new AbortController());
  if (done) return sessionStorage.removeItem(key);

  // The last note's box lingers until this one's is drawn.
  let known = document.querySelector(`${BOX}[data-note]`);
  if (known?.dataset.note === key) known = null;
  function restore() {
    const box = document.querySelector(BOX);
    if (box && box !== known) {
      known = box;
      box.dataset.note = key;
      box.focus();
    }
    const draft = JSON.parse(sessionStorage.getItem(key));
    if (box?.dataset.note !== key || !draft) return;
    const text = draft.saved === saved ? draft.text : `${saved}\n\n${draft.text}`;
    if (box.value !== text) fill(box, text);
  }
  function keep({ target }) {
    if (target.dataset.note !== key) return;
    sessionStorage.setItem(key, JSON.stringify({ saved, text: target.value }));
  }
  const observer = new MutationObserver(restore);
  observer.observe(document.body, { childList: true, subtree: true });
  // Streamlit may reset a box just after it has drawn it.
  const timer = setInterval(restore, 200);
  signal.addEventListener("abort", () => (observer.disconnect(), clearInterval(timer)));
  document.addEventListener("input", keep, { signal, capture: true });
  restore();
}
