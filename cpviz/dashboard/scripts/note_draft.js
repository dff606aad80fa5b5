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
    if (!box || box === known) return;
    known = box;
    box.dataset.note = key;
    const draft = JSON.parse(sessionStorage.getItem(key));
    if (draft) fill(box, draft.saved === saved ? draft.text : `${saved}\n\n${draft.text}`);
    box.focus();
  }
  function keep({ target }) {
    if (target.dataset.note !== key) return;
    sessionStorage.setItem(key, JSON.stringify({ saved, text: target.value }));
  }
  const observer = new MutationObserver(restore);
  observer.observe(document.body, { childList: true, subtree: true });
  signal.addEventListener("abort", () => observer.disconnect());
  document.addEventListener("input", keep, { signal });
  restore();
}
