// The Batch panel. Each of its two lists is a list of picks, and each pick is a list of file references.

const EXPIRED_BATCH_MESSAGE = "The earlier uploads have expired. Upload them again.";

class BatchPanel {
  #root;
  #config;
  #transport;
  #storage;
  #lists;
  #summary;
  #lastPick = Promise.resolve();
  /** The picks that are uploading, and the run. Removing one cancels it. */
  #operations = new Set();

  /** `getRequest()` returns the scene and settings on the screen. */
  constructor(root, config, transport, storage, getRequest) {
    this.#root = root;
    this.#config = config;
    this.#transport = transport;
    this.#storage = storage;
    for (const input of root.querySelectorAll("[data-list]")) {
      onFilesPicked(input, files => this.#addPick(Number(input.dataset.list), files));
    }
    onAction(root, "run-batch", () => this.#run(getRequest()));
    onAction(root, "cancel-batch", () => this.#cancel({text: "Cancelled."}));
    onAction(root, "empty-batch", () => {
      this.#setLists([[], []], null);
      this.#cancel();
    });
    const stored = storage.load();
    this.#setLists(stored?.lists ?? [[], []], stored?.summary);
    this.#render();
  }

  #setLists(lists, summary) {
    this.#lists = lists;
    this.#summary = summary;
    this.#storage.save({lists, summary});
  }

  #addPick(listIndex, files) {
    const operation = {};
    this.#operations.add(operation);
    this.#render({text: "Uploading…"});
    this.#lastPick = this.#lastPick.then(() => this.#uploadPick(listIndex, files, operation))
      .catch(({message}) => ({error: message}))
      .then(({lists, summary, notices, error}) => {
        if (!this.#operations.delete(operation)) return;
        if (error) return this.#render({text: `Not added. ${error}`, isError: true});
        this.#setLists(lists, summary);
        this.#render({text: [summary, ...notices].join(" ")});
      });
  }

  async #uploadPick(listIndex, pickedFiles, operation) {
    const {max_files, max_bytes} = this.#config.batch;
    // A directory may hold a video beside its images. That does not reject the pick.
    const sizeErrors = pickedFiles.map(file => this.#transport.getSizeError(file)).filter(Boolean);
    const notices = sizeErrors.map(error => `Not added: ${error}.`);
    const files = pickedFiles.filter(file => !this.#transport.getSizeError(file));
    const byteCount = files.reduce((total, {size}) => total + size, 0);
    if (files.length > max_files || byteCount > max_bytes) {
      const actual = `${files.length} files and ${(byteCount / 1e9).toFixed(1)} GB`;
      return {error: `A batch is limited to ${max_files} files and ${max_bytes / 1e9} GB, got ${actual}. Use the command line`};
    }
    const pick = [];
    for (const file of files) {
      if (!this.#operations.has(operation)) return {};
      this.#render({text: `Uploading ${pick.length + 1} of ${files.length}…`});
      pick.push(await this.#transport.uploadFile(file, this.#config.upload_name));
    }
    const inspect = async earlierLists => {
      const lists = earlierLists.with(listIndex, [...earlierLists[listIndex], pick]);
      return {lists, notices, ...await this.#transport.call("inspect_batch", {lists})};
    };
    const response = await inspect(this.#lists);
    if (!response.is_file_missing) return response;
    notices.push(EXPIRED_BATCH_MESSAGE);
    return inspect([[], []]);
  }

  async #run(request) {
    const operation = {};
    this.#operations.add(operation);
    this.#render({text: "Starting…"});
    const options = [...this.#root.querySelectorAll("[type=checkbox]")].map(({name, checked}) => [name, checked]);
    const payload = {...request, ...Object.fromEntries(options), lists: this.#lists};
    const response = await this.#transport.enqueue("fuse_batch", payload, text => this.#render({text}));
    if (!this.#operations.delete(operation)) return;
    if (response.is_file_missing) {
      this.#setLists([[], []], null);
      return this.#render({text: EXPIRED_BATCH_MESSAGE, isError: true});
    }
    this.#render({text: response.error ?? response.summary, isError: response.error});
    if (response.file) saveFile(response.file);
  }

  #cancel(status) {
    this.#operations.clear();
    this.#lastPick = Promise.resolve();
    this.#transport.cancel("fuse_batch");
    this.#render(status);
  }

  #render(status) {
    const statusElement = this.#root.querySelector(".batch-state");
    const isBusy = this.#operations.size > 0;
    setStatus(statusElement, status ?? {text: this.#summary ?? statusElement.dataset.hint});
    this.#root.querySelector("[data-action=run-batch]").disabled = isBusy || !this.#summary;
    this.#root.querySelector("[data-action=cancel-batch]").hidden = !isBusy;
    this.#root.querySelector("[data-action=empty-batch]").hidden = isBusy;
  }
}
