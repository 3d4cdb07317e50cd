// The previews of one model. A slow model first gives a small draft, which follows a slider as it moves.

/** Return the part of a preview's payload that the forward pass depends on. */
function getFusionPayload({scene, video, model, settings}) {
  return {scene, video, model, settings};
}

/** Return `response` once the browser has loaded its images, or an error response. */
async function preloadImages(response) {
  const loads = (response.images ?? []).map(path => new Promise(resolve => {
    Object.assign(new Image(), {onload: () => resolve(true), onerror: () => resolve(false), src: getFileUrl(path)});
  }));
  if ((await Promise.all(loads)).every(Boolean)) return response;
  return {error: "The image could not be loaded: the connection to the server was lost", is_transient: true};
}

class PreviewLoader {
  #isLive;
  #draft;
  #preview;
  #needsDraft = false;

  constructor(transport, isLive, onLoad) {
    this.#isLive = isLive;
    this.#draft = new Resource(payload => transport.call("render_draft", payload).then(preloadImages), onLoad);
    // Another view of a result that the server has cached is quick with every model.
    const load = payload => transport[this.#needsDraft ? "enqueue" : "call"]("render_preview", payload);
    this.#preview = new Resource(payload => load(payload).then(preloadImages), onLoad);
  }

  /** The final response to the requested payload, or undefined. */
  get current() {
    return this.#preview.current;
  }

  /** The last `{payload, response}` that may be shown, or null. */
  get latest() {
    return (this.#needsDraft && !this.current ? this.#draft : this.#preview).latest;
  }

  /** Set the payload whose preview is needed, or null for none. */
  request(payload, isSliderMoving) {
    const latest = this.#preview.latest;
    const isFused = payload && latest?.response.images && isEqual(...[latest.payload, payload].map(getFusionPayload));
    this.#needsDraft = Boolean(payload) && !this.#isLive && !isFused;
    if (!this.#needsDraft) this.#draft.invalidate();
    this.#draft.request(this.#needsDraft ? payload : null);
    this.#preview.request(this.#needsDraft && (isSliderMoving || !this.#draft.current) ? null : payload);
  }

  invalidate() {
    this.#draft.invalidate();
    this.#preview.invalidate();
  }

  invalidateIfFailed() {
    this.#draft.invalidateIfFailed();
    this.#preview.invalidateIfFailed();
  }
}
