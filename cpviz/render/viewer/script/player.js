// Playing and scrubbing a film. On a pause, Python is asked for that frame's full scene.

import { decodePicture, obtain } from "./blob.js";
import { clamp, element, icon, iconButton, rangeInput, setSlider, setText } from "./dom.js";

const RETRY_SECONDS = 0.05;
const now = () => performance.now() / 1000;
const sleep = (seconds) => new Promise((wake) => setTimeout(wake, Math.ceil(1000 * seconds)));

export class Player {
  /** The film's frame that covers the scene, until Python has caught up with it. */
  picture = null;
  playing = false;
  #viewer;
  #film;
  /** The JPEGs, which are fetched when they are first wanted. */
  #frames = [];
  #request;
  #position = 0;
  #scrubbing = false;
  #seeks = [];
  /** Stands for the playback that is running. Replacing it ends that one. */
  #turn = null;
  #counter = element("output");
  #button = iconButton("play", "Play or pause (Space)", () => this.toggle());

  constructor(viewer) {
    this.#viewer = viewer;
    this.scrubber = rangeInput({
      "aria-label": "Frame",
      title: "Drag to move through the frames",
      input: () => {
        this.#scrubbing = true;
        this.#setPlaying(false);
        this.#show(Number(this.scrubber.value));
      },
      change: () => this.seek(this.#position),
      // A drag that ends where it began fires no change.
      pointerup: () => setTimeout(() => this.#scrubbing && this.seek(this.#position)),
    });
    const attributes = { class: "player", pointerenter: () => this.#fetchFrames() };
    this.node = element("div", attributes, this.#button, this.scrubber, this.#counter);
    this.node.hidden = true;
    viewer.lifetime.signal.addEventListener("abort", () => (this.#turn = null));
  }

  /** `film` is what viewer.py sends of it, or nothing. */
  setFilm(film) {
    // Python's answer to a seek must not pull back a player that has moved on since.
    const answered = this.#seeks.splice(0, this.#seeks.indexOf(film?.position) + 1).length > 0;
    const recut = String(film?.times) !== String(this.#film?.times);
    const jumped = recut || (!answered && film?.position !== this.#film?.position);
    if (film?.frames !== this.#film?.frames) this.#request = null;
    this.#film = film;
    this.node.hidden = !film;
    if (!film) {
      this.#setPlaying(false);
      return this.#cover(null);
    }
    if ((recut || !this.playing) && !this.#request) this.#frames = [];
    this.scrubber.max = film.length - 1;
    this.scrubber.style.setProperty("--ready", `${(100 * film.ready) / film.length}%`);
    if (jumped) [this.#position, this.#seeks] = [film.position, []];
    if (jumped && this.playing) this.#play();
    if (!this.playing && this.#position === film.position) this.#cover(null);
    this.#count();
  }

  toggle() {
    if (this.playing) return this.seek(this.#position);
    this.#setPlaying(true);
    this.#fetchFrames();
    if (this.#position >= this.#film.length - 1) this.#show(0);
    this.#play();
  }

  step(frames) {
    this.seek(clamp(this.#position + frames, 0, this.#film.length - 1));
  }

  seek(position) {
    this.#scrubbing = false;
    this.#setPlaying(false);
    this.#show(position);
    this.#seeks.push(position);
    this.#viewer.report("seek", position);
  }

  /** Goes by the clock, and skips frames where drawing them all would slow the film. */
  async #play() {
    const turn = (this.#turn = {});
    let origin = now() - this.#film.times[this.#position];
    while (turn === this.#turn) {
      const { length, ready, times } = this.#film;
      let next = this.#position;
      this.#fetchFrames();
      while (this.#frames[next + 1] && times[next + 1] <= now() - origin) next++;
      const early = times[next + 1] - (now() - origin);
      if (next > this.#position) await this.#show(next);
      else if (early > 0) await sleep(early);
      else if (next + 1 >= length) this.seek(length - 1);
      else {
        // The clock stands still until the next frame is there.
        this.#count(next + 1 < ready ? "" : " · scoring");
        await sleep(RETRY_SECONDS);
        origin = now() - times[next + 1];
      }
    }
  }

  #fetchFrames() {
    const request = (this.#request ??= obtain(this.#film.frames).then((found) => {
      if (request !== this.#request) return;
      if (found) this.#frames = found.frames;
      else this.#request = null;
    }));
    return request;
  }

  async #show(position) {
    this.#position = position;
    this.#count();
    if (!this.#frames[position]) await this.#fetchFrames();
    const jpeg = this.#frames[position];
    const picture = jpeg && (await decodePicture(jpeg));
    if (position !== this.#position) return picture?.close();
    const sceneIsHere = position === this.#film?.position && !this.playing;
    if (sceneIsHere) picture?.close();
    if (sceneIsHere || picture) this.#cover(sceneIsHere ? null : picture);
    this.#viewer.repaint();
  }

  #cover(picture) {
    this.picture?.close();
    this.picture = picture;
  }

  #setPlaying(playing) {
    this.#turn = null;
    this.playing = playing;
    this.#button.replaceChildren(icon(playing ? "pause" : "play"));
    this.#button.setAttribute("aria-pressed", playing);
  }

  #count(remark = "") {
    setSlider(this.scrubber, this.#position);
    const { length, times } = this.#film;
    const time = `${times[this.#position].toFixed(2)} s`;
    setText(this.#counter, `${this.#position + 1} / ${length} · ${time}${remark}`);
  }
}
