// Requests to the server, which keeps no session state: each payload is complete, and each response is JSON.

const RETRY_INTERVAL_MS = 1000;
const QUEUE_FAILURE = "The request failed: the server is busy or cannot be reached";

function getFileUrl(path) {
  const {root, api_prefix} = window.gradio_config;
  return `${root}${api_prefix}/file=${path.split("/").map(encodeURIComponent).join("/")}`;
}

/** Have the browser save the file that a response names. */
function saveFile({path, name}) {
  Object.assign(document.createElement("a"), {href: getFileUrl(path), download: name}).click();
}

class Transport {
  #gradio;
  #maxFileBytes;
  #onConnectionChange;
  #requestCount = 0;
  #queuedRequests = new Map();
  #retryingCallCount = 0;

  /** `gradio` has the `server`, `trigger` and `upload` objects that gr.HTML gives to its script. */
  constructor(gradio, maxFileBytes, onConnectionChange) {
    this.#gradio = gradio;
    this.#maxFileBytes = maxFileBytes;
    this.#onConnectionChange = onConnectionChange;
  }

  get isOffline() {
    return this.#retryingCallCount > 0;
  }

  /** Call a quick handler, bypassing Gradio's queue. Retries until the server responds. */
  async call(handler, payload) {
    let response = await this.#gradio.server[handler](payload);
    if (response) return response;
    this.#retryingCallCount++;
    this.#onConnectionChange();
    while (!response) {
      await new Promise(resolve => setTimeout(resolve, RETRY_INTERVAL_MS));
      response = await this.#gradio.server[handler](payload);
    }
    this.#retryingCallCount--;
    return response;
  }

  /** Call a slow handler through Gradio's queue, which carries the user's ZeroGPU token. One request per handler. */
  enqueue(handler, payload, onProgress) {
    const id = ++this.#requestCount;
    return new Promise(resolve => {
      this.#queuedRequests.set(handler, {id, resolve, onProgress});
      this.#gradio.trigger(`queue_${handler}`, {payload, request_id: id});
    });
  }

  /** Gradio calls this with each output of a queued handler. */
  receive(handler, json) {
    const response = JSON.parse(json);
    const request = this.#queuedRequests.get(handler);
    if (request?.id !== response.request_id) return;
    if (response.progress) request.onProgress(response.progress);
    else this.#finish(handler, response);
  }

  /** Gradio calls this when a queued request is rejected or its connection is lost. */
  fail(handler) {
    this.#finish(handler, {error: QUEUE_FAILURE, is_transient: true});
  }

  cancel(handler) {
    if (this.#queuedRequests.has(handler)) this.#gradio.trigger(`cancel_${handler}`);
    this.#finish(handler, {cancelled: true});
  }

  #finish(handler, response) {
    this.#queuedRequests.get(handler)?.resolve(response);
    this.#queuedRequests.delete(handler);
  }

  /** Return an error message if `file` is too large to upload. */
  getSizeError(file) {
    if (file.size <= this.#maxFileBytes) return undefined;
    return `${file.name}: file size must be at most ${this.#maxFileBytes / 1e6} MB, got ${(file.size / 1e6).toFixed(1)} MB`;
  }

  /** Upload a File and return its reference. The name travels in the reference, because Gradio strips characters. */
  async uploadFile(file, storedName) {
    const sizeError = this.getSizeError(file);
    if (sizeError) throw new Error(sizeError);
    try {
      const {path} = await this.#gradio.upload(new File([file], storedName));
      return {digest: path.split(/[\\/]/).at(-2), name: file.webkitRelativePath || file.name};
    } catch (cause) {
      throw new Error(`${file.name}: the upload failed. Expected a readable file and a connection to the server`, {cause});
    }
  }
}

/**
 * The response to a payload that changes over time. A response is stored with the payload that produced it, so a late
 * one is never taken for the current one. One request runs at a time; of those that wait, only the last is sent.
 */
class Resource {
  #load;
  #onLoad;
  #key = null;
  #isLoading = false;
  /** The last `{key, payload, response}` that arrived, current or not. */
  latest = null;

  constructor(load, onLoad) {
    this.#load = load;
    this.#onLoad = onLoad;
  }

  /** The response to the requested payload, or undefined. */
  get current() {
    return this.latest?.key === this.#key ? this.latest.response : undefined;
  }

  /** Whether a response is needed and has not arrived. */
  get isPending() {
    return this.#key !== null && !this.current;
  }

  /** Set the payload whose response is needed, or null for none. */
  request(payload) {
    const key = this.#key = payload ? JSON.stringify(payload) : null;
    if (!payload || this.current || this.#isLoading) return;
    this.#isLoading = true;
    this.#load(payload).then(response => {
      this.#isLoading = false;
      this.latest = {key, payload, response};
      this.#onLoad();
    });
  }

  invalidate() {
    this.latest = null;
  }

  invalidateIfFailed() {
    const response = this.latest?.response;
    if (response?.error || response?.slots?.some(({error}) => error)) this.invalidate();
  }
}
