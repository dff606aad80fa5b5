// Playing and scrubbing a film. On a pause, Python is asked for that frame's full scene.

import { decodePicture, obtain } from "./blob.js";
import { clamp, element, icon, iconButton, rangeInput, setSlider, setText } from "./dom.js";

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
  #timer;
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
    viewer.lifetime.signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  /** `film` is what viewer.py sends of it, or nothing. */
  setFilm(film) {
    // Python's answer to a seek must not pull back a player that has moved on since.
    const answered = this.#seeks.splice(0, this.#seeks.indexOf(film?.position) + 1).length > 0;
    const jumped = !answered && film?.position !== this.#film?.position;
    if (film?.frames !== this.#film?.frames) this.#request = null;
    this.#film = film;
    this.node.hidden = !film;
    if (!film) {
      this.#setPlaying(false);
      return this.#cover(null);
    }
    if (!this.playing && !this.#request) this.#frames = [];
    this.scrubber.max = film.length - 1;
    this.scrubber.style.setProperty("--ready", `${(100 * film.ready) / film.length}%`);
    if (jumped) [this.#position, this.#seeks] = [film.position, []];
    if (!this.playing && this.#position === film.position) this.#cover(null);
    this.#count();
  }

  toggle() {
    if (this.playing) return this.seek(this.#position);
    this.#setPlaying(true);
    this.#fetchFrames();
    if (this.#position >= this.#film.length - 1) this.#show(0);
    this.#advanceAt(performance.now() + 1000 / this.#film.rate);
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

  /** Deadlines follow each other, so that the time spent drawing does not slow the film. */
  #advanceAt(deadline) {
    this.#timer = setTimeout(() => {
      const { length, ready, rate } = this.#film;
      const next = this.#position + 1;
      if (next >= length) return this.seek(length - 1);
      this.#fetchFrames();
      if (this.#frames[next]) this.#show(next);
      else this.#count(next < ready ? "" : " · scoring");
      this.#advanceAt(Math.max(deadline + 1000 / rate, performance.now()));
    }, deadline - performance.now());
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
    clearTimeout(this.#timer);
    this.playing = playing;
    this.#button.replaceChildren(icon(playing ? "pause" : "play"));
    this.#button.setAttribute("aria-pressed", playing);
  }

  #count(remark = "") {
    setSlider(this.scrubber, this.#position);
    setText(this.#counter, `${this.#position + 1} / ${this.#film.length}${remark}`);
  }
}
