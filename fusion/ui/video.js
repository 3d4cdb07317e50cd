// The video controls: the scrubber, the time offset and temporal smoothing; and the render, with its player.

const EXPIRED_RENDER_MESSAGE = "The rendered video has expired or cannot be loaded. Render it again.";

/** The video settings. As in `SettingsPanel`, the elements hold the only copy of their values. */
class VideoControls {
  #root;
  #storage;
  #slots;
  #scrubber;
  #offset;
  #isAutomatic;
  #smoothing;

  constructor(root, storage, onChange) {
    this.#root = root;
    this.#storage = storage;
    [this.#scrubber, this.#offset, this.#isAutomatic, this.#smoothing] = ["position", "offset", "automatic", "smoothing"]
      .map(name => root.querySelector(`[data-video=${name}]`));
    const stored = storage.load();
    if (stored) {
      this.#slots = stored.slots;
      this.#setTiming(stored);
      this.#smoothing.value = stored.temporal_smoothing;
    }
    root.addEventListener("input", ({target}) => {
      if (!target.dataset.video) return;
      this.#save();
      onChange(target.type !== "checkbox");
    });
    // The arrow keys step by one frame. The input's own step is "any", because the frame count varies.
    this.#scrubber.addEventListener("keydown", event => {
      const direction = {ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1}[event.key];
      if (!direction) return;
      event.preventDefault();
      this.#scrubber.value = this.#scrubber.valueAsNumber + direction * (this.#scrubber.dataset.frameStep ?? 0);
      this.#scrubber.dispatchEvent(new Event("input", {bubbles: true}));
    });
  }

  /** Return the settings for the files in `slots`. The position and the time offset of other files are reset. */
  read(slots) {
    if (!isEqual(slots, this.#slots)) {
      this.#slots = slots;
      this.#setTiming({position: 0, time_offset: 0});
      this.#save();
    }
    return this.#getValues();
  }

  /** `timeline` is the `video` field of the preview that is shown, or undefined. */
  render(timeline, hasTwoVideos) {
    const {temporal_smoothing, time_offset} = this.#getValues();
    const time = timeline ? `${timeline.time.toFixed(2)} / ${timeline.duration.toFixed(2)} s` : "";
    setText(this.#root.querySelector(".video-time"), time);
    setText(this.#root.querySelector(".video-smoothing .readout"), String(temporal_smoothing));
    this.#scrubber.setAttribute("aria-valuetext", time);
    if (timeline) this.#scrubber.dataset.frameStep = 1 / Math.max(timeline.frame_count - 1, 1);
    for (const slider of [this.#scrubber, this.#smoothing]) renderSliderFill(slider);
    this.#root.querySelector(".video-offset").hidden = !hasTwoVideos;
    this.#offset.disabled = time_offset === "auto";
    // The estimate stays in the field when Automatic is cleared, for adjustment.
    if (time_offset === "auto") this.#offset.value = timeline?.is_offset_estimated ? timeline.time_offset.toFixed(3) : "";
  }

  #getValues() {
    return {
      position: this.#scrubber.valueAsNumber,
      time_offset: this.#isAutomatic.checked ? "auto" : this.#offset.valueAsNumber || 0,
      temporal_smoothing: this.#smoothing.valueAsNumber,
    };
  }

  #setTiming({position, time_offset}) {
    this.#scrubber.value = position;
    this.#isAutomatic.checked = time_offset === "auto";
    this.#offset.value = time_offset === "auto" ? "" : time_offset;
  }

  #save() {
    this.#storage.save({slots: this.#slots, ...this.#getValues()});
  }
}

/** One render at a time, and the last result. Each is stored with its payload, and is current only for that. */
class VideoRenderer {
  #root;
  #transport;
  #storage;
  #onChange;
  #player;
  #payload = null;
  #running = null;
  #result;
  /** The `{text, isError, payload}` of a render that gave no result. */
  #outcome = null;

  /** `onChange(response)` is called after each change of state, with the response if a render has ended. */
  constructor(root, transport, storage, onChange) {
    this.#root = root;
    this.#transport = transport;
    this.#storage = storage;
    this.#onChange = onChange;
    this.#result = storage.load();
    this.#player = root.querySelector(".player video");
    this.#player.addEventListener("error", () => this.#discardExpiredResult());
    root.querySelector(".display").addEventListener("input", () => onChange());
    onAction(root, "render-video", () => this.#run());
    onAction(root, "download-video", () => this.#download());
    onAction(root, "cancel-render", () => {
      this.#outcome = {text: "Cancelled.", payload: this.#payload};
      this.#cancel();
      onChange();
    });
  }

  /** Show the preview of a frame, or the player. */
  selectDisplay(value) {
    this.#root.querySelector(`.display [value=${value}]`).checked = true;
  }

  /** Cancel the render and discard the result unless they are of the files in `slots`. */
  retainFiles(slots) {
    if (this.#running && !isEqual(this.#running.payload.scene.slots, slots)) this.#cancel();
    if (this.#result && !isEqual(this.#result.payload.scene.slots, slots)) this.#setResult(null);
  }

  /**
   * `payload` is what a render would send, or null unless the slots have videos. `timeline` is the `video` field of a
   * preview of those files with this model, or undefined.
   */
  render(payload, timeline) {
    if (!this.#result || !isEqual(payload, this.#payload)) this.selectDisplay("frame");
    this.#payload = payload;
    const select = selector => this.#root.querySelector(selector);
    const result = payload && this.#result;
    const isCurrent = Boolean(result) && isEqual(result.payload, payload);
    const isPlaying = Boolean(result) && select(".display :checked").value === "result";

    select(".display [value=result]").disabled = !result;
    select(".player").hidden = !isPlaying;
    select(".player .stale-label").hidden = isCurrent;
    this.#renderPlayer(result ? getFileUrl(result.file.path) : null, isPlaying);
    select("[data-action=render-video]").hidden = isCurrent;
    select("[data-action=render-video]").disabled = Boolean(this.#running || !payload || !timeline || timeline.limit_error);
    select(".export [data-action=download-video]").hidden = !isCurrent;
    select(".video-panel [data-action=download-video]").hidden = !result || isCurrent || Boolean(this.#running);
    select("[data-action=cancel-render]").hidden = select("progress").hidden = !this.#running;
    select("progress").value = this.#running?.progress.fraction ?? 0;
    setStatus(select(".render-status"), this.#getStatus(timeline, isCurrent));
  }

  #renderPlayer = skipUnchanged((url, isPlaying) => {
    const player = this.#player;
    if (player.getAttribute("src") !== url) {
      if (url) player.src = url;
      else player.removeAttribute("src");
      player.load();
    }
    // A browser may refuse to start playback; the controls then start it.
    if (isPlaying) player.play().catch(console.debug);
    else player.pause();
  });

  #getStatus(timeline, isCurrent) {
    if (this.#running) {
      const hasChanged = !isEqual(this.#running.payload, this.#payload);
      return {text: this.#running.progress.text + (hasChanged ? " It has the earlier settings." : "")};
    }
    if (isCurrent) return {text: this.#result.summary};
    if (timeline?.limit_error) return {text: timeline.limit_error, isError: true};
    if (isEqual(this.#outcome?.payload, this.#payload)) return this.#outcome;
    return {text: this.#result ? "The settings have changed since the last render." : timeline?.summary};
  }

  async #run() {
    const running = this.#running = {payload: this.#payload, progress: {text: "Starting…", fraction: 0}};
    this.#outcome = null;
    this.#onChange();
    const response = await this.#transport.enqueue("render_video", running.payload, progress => {
      running.progress = progress;
      this.#onChange();
    });
    if (this.#running !== running) return;
    this.#running = null;
    if (response.error) {
      this.#outcome = {text: response.error, isError: true, payload: this.#payload};
    } else {
      this.#setResult({payload: running.payload, file: response.file, summary: response.summary});
      if (isEqual(running.payload, this.#payload)) this.selectDisplay("result");
    }
    this.#onChange(response);
  }

  #cancel() {
    this.#running = null;
    this.#transport.cancel("render_video");
  }

  async #download() {
    const result = this.#result;
    const response = await fetch(getFileUrl(result.file.path), {method: "HEAD", cache: "no-store"}).catch(() => null);
    if (response?.ok) saveFile(result.file);
    else if (result === this.#result) this.#discardExpiredResult();
  }

  #discardExpiredResult() {
    if (!this.#result) return;
    this.#outcome = {text: EXPIRED_RENDER_MESSAGE, isError: true, payload: this.#result.payload};
    this.#setResult(null);
    this.#onChange();
  }

  #setResult(result) {
    this.#result = result;
    this.#storage.save(result);
  }
}
