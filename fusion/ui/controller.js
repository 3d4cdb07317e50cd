// One tab. The browser owns all state. After every change, `update` derives from that state the requests that are
// needed, and shows only the responses to those requests.

const SLIDER_DEBOUNCE_MS = 200;

class TabController {
  #root;
  #config;
  #settings;
  #store;
  #inputs;
  #examples;
  #viewSettings;
  #probe;
  #stage;
  #alignmentEditor;
  #videoControls;
  #videoRenderer;
  #settingsStorage;
  #description;
  #previews;
  #fullSizeImages;
  #losses;
  #alignmentImages;
  #scores;
  #requestedScores = null;
  #shownPreview = null;
  #slots;
  #debounceTimer = null;
  #isDownloading = false;
  #requestError = null;
  transport;

  static async start(id, config, gradio) {
    await waitUntilMounted(document.body, () => document.getElementById(id));
    const root = document.getElementById(id);
    root.controller = new TabController(root, config, gradio);
    root.controller.update();
  }

  constructor(root, config, gradio) {
    const createStorage = name => new StoredValue(`${root.id}/${name}`);
    const update = () => this.update();
    this.#root = root;
    this.#config = config;
    const settings = this.#settings = new SettingsPanel(root, config.models);
    this.#settingsStorage = createStorage("settings");
    const transport = this.transport = new Transport(gradio, config.max_file_bytes, update);
    const probeElement = root.querySelector(".probe");
    this.#stage = new Stage(root, config, {onZoom: update, onPick: probeElement && (point => this.#probe.addPoint(point))});
    this.#probe = probeElement && new Probe(probeElement, this.#stage.viewport, transport, update);
    this.#viewSettings = new ViewSettings(
      root.querySelector(".view-settings"), config.view_settings, isSlider => this.#onSettingsChange(isSlider),
    );
    this.#store = new SceneStore(createStorage("scene"), config.examples[0].scene, () => this.#retry());
    this.#slots = this.#store.scene.slots;
    this.#examples = new ExampleGallery(root, config.examples, ({scene, view}) => {
      settings.selectView(view);
      this.#saveSettings();
      this.#store.reset(scene);
    });
    this.#inputs = new InputPanel(root, config, this.#store, transport);
    initializePanelTabs(root.querySelector(".inputs"), createStorage("panel"));
    const editorElement = root.querySelector(".aligner");
    this.#alignmentEditor = editorElement && new AlignmentEditor(editorElement, config, this.#store, transport);
    new BatchPanel(root.querySelector(".batch"), config, transport, createStorage("batch"), () => this.#getRequest());
    this.#videoControls = new VideoControls(root.querySelector(".video-panel"), createStorage("video"), isSlider => {
      this.#videoRenderer.selectDisplay("frame");
      this.#onSettingsChange(isSlider);
    });
    this.#videoRenderer = new VideoRenderer(root, transport, createStorage("render"), response => {
      if (response?.is_file_missing) this.#reportError(response);
      this.update();
    });

    const createResource = handler => new Resource(payload => transport.call(handler, payload), update);
    this.#description = createResource("describe_scene");
    this.#losses = createResource("compute_losses");
    this.#alignmentImages = createResource("render_alignment_images");
    this.#scores = new Resource(payload => transport.enqueue("compute_scores", payload), update);
    this.#fullSizeImages = new Resource(payload => transport.enqueue("render_full_size", payload).then(preloadImages), update);
    // One loader per model, so that a slow model's request does not delay another model's.
    this.#previews = Object.fromEntries(Object.entries(config.models).map(([model, {is_live}]) => [
      model, new PreviewLoader(transport, is_live, update),
    ]));

    const storedSettings = this.#settingsStorage.load();
    if (storedSettings) settings.restore(storedSettings);
    else settings.selectView(config.examples[0].view);
    this.#viewSettings.restore(storedSettings?.view_settings ?? {});
    settings.listen(isSlider => this.#onSettingsChange(isSlider));
    onAction(root, "pick", button => button.nextElementSibling.click());
    onAction(root, "retry", () => this.#retry());
    onAction(root, "download", ({value}) => this.#download(value));
    onAction(root, "score", () => {
      const isOpen = Boolean(this.#scores.current);
      this.#videoRenderer.selectDisplay("frame");
      this.#scores.invalidate();
      this.#requestedScores = isOpen ? null : getFusionPayload(this.#getRequest());
      this.update();
    });
  }

  #getRequest() {
    const {scene} = this.#store;
    const settings = this.#settings.read();
    const view_settings = this.#viewSettings.read(settings.view);
    return {scene, video: this.#videoControls.read(scene.slots), ...settings, view_settings};
  }

  #saveSettings() {
    this.#settingsStorage.save({...this.#settings.read(), view_settings: this.#viewSettings.read()});
  }

  #onSettingsChange(isSlider) {
    this.#saveSettings();
    this.#requestError = null;
    if (isSlider) {
      clearTimeout(this.#debounceTimer);
      this.#debounceTimer = setTimeout(() => {
        this.#debounceTimer = null;
        this.update();
      }, SLIDER_DEBOUNCE_MS);
    }
    this.update();
  }

  /** Update, and repeat the requests that failed: their cause may be gone, such as a file that is uploaded again. */
  #retry() {
    const resources = [this.#description, this.#alignmentImages, this.#losses, this.#fullSizeImages];
    for (const resource of [...resources, ...Object.values(this.#previews)]) resource.invalidateIfFailed();
    this.#requestError = null;
    this.update();
  }

  async #download(kind) {
    const request = this.#getRequest();
    this.#isDownloading = true;
    this.#requestError = null;
    this.update();
    const response = await this.transport.enqueue("create_download", {...request, kind});
    this.#isDownloading = false;
    if (response.file) saveFile(response.file);
    this.#reportError(response);
    this.update();
  }

  #reportError({error, is_file_missing}) {
    this.#requestError = error;
    if (!is_file_missing) return;
    // The responses on the screen are for a file that the server no longer has.
    for (const resource of [this.#description, ...Object.values(this.#previews)]) resource.invalidate();
  }

  /** Discard the points and settings that belong to earlier files. */
  #resetFileState() {
    if (isEqual(this.#slots, this.#store.scene.slots)) return;
    this.#slots = this.#store.scene.slots;
    this.#probe?.clear();
    this.#viewSettings.resetFileSettings();
    this.#saveSettings();
  }

  update() {
    this.#resetFileState();
    const request = this.#getRequest();
    const {scene, video, model, view, view_settings, wipe} = request;
    const isEditing = this.#store.pendingEdits.length > 0;
    const isSliderMoving = this.#debounceTimer !== null;
    const inputs = {slots: scene.slots, options: scene.options};

    this.#description.request({scene: inputs});
    const description = this.#description.current;
    const isComplete = Boolean(description?.is_complete) && scene.leftover_slot === null;
    const isReady = isComplete && !isEditing;

    const fusion = {scene, video, model, settings: {[model]: request.settings[model]}};
    const previewPayload = {...fusion, view, view_settings, wipe};
    for (const [name, loader] of Object.entries(this.#previews)) {
      loader.request(isReady && name === model ? previewPayload : null, isSliderMoving);
    }
    const preview = this.#previews[model].current;
    if (preview?.view && preview.view !== view) {
      this.#settings.selectView(preview.view);
      return this.update();
    }
    const isAtRest = preview?.images && !isSliderMoving;
    this.#losses.request(isAtRest && this.#settings.showsLosses(model) ? fusion : null);
    const needsDetail = preview?.width < Math.min(preview?.size?.[0], this.#stage.viewport.zoomedWidth);
    this.#fullSizeImages.request(isAtRest && needsDetail ? previewPayload : null);
    const frame = {position: video.position, time_offset: video.time_offset};
    this.#alignmentImages.request(isComplete && view === "alignment" ? {scene: inputs, video: frame} : null);

    if (isEditing || !isEqual(this.#requestedScores, getFusionPayload(request))) this.#requestedScores = null;
    this.#scores.request(this.#requestedScores);
    if (this.#scores.current?.error) {
      this.#requestedScores = null;
      this.#reportError(this.#scores.current);
      return this.update();
    }

    this.#render(previewPayload, description, preview);
  }

  #render(payload, description, preview) {
    const {scene, model} = payload;
    const isEditing = this.#store.pendingEdits.length > 0;
    const prompt = isEditing ? null : this.#getPrompt(description, preview, this.#config.models[model].is_live);
    // While a slider moves, the preview for its previous position is shown until the next one arrives.
    const latest = this.#previews[model].latest;
    const withoutSettings = other => ({...other, settings: null, view_settings: null, video: null});
    const matchesScene = other => !isEditing && isEqual(withoutSettings(other?.payload), withoutSettings(payload));
    if (prompt) this.#shownPreview = null;
    else if (latest?.response.images && matchesScene(latest)) this.#shownPreview = latest;
    const shown = this.#shownPreview;
    const isStale = !matchesScene(shown) || (!preview && this.transport.isOffline);
    const isBusy = !prompt && !preview;

    const fullSize = this.#fullSizeImages.current;
    this.#stage.renderPreview(shown?.response, fullSize?.images, !isStale);
    this.#stage.renderViews(payload.view, shown?.response.views);
    this.#viewSettings.render(payload.view, shown?.response.thermal?.unit);
    this.#probe?.update(payload, payload.view === "alignment" ? null : shown?.response.thermal, !isStale);
    this.#examples.render(scene.slots);
    this.#stage.renderPrompt(prompt);
    this.#stage.renderScores(this.#scores.current?.html);
    this.#stage.renderActivity(this.#getActivity(isBusy, isEditing || !description), isStale);
    this.#stage.renderError(prompt ? null : this.#requestError ?? fullSize?.error);
    this.#root.toggleAttribute("data-fusing", isBusy);
    this.#inputs.render(description, shown?.response, isStale);
    this.#settings.render(model, payload.settings[model], this.#losses.current?.losses);

    const images = this.#alignmentImages.latest;
    const hasImages = isEqual(images?.payload.scene.slots, scene.slots) && scene.leftover_slot === null
      && !this.#store.pendingEdits.some(({panel}) => panel === "slots");
    this.#alignmentEditor?.render(hasImages ? images.response : undefined);

    this.#renderVideo(payload, description, isStale ? undefined : shown.response.video);

    // No model runs on a thermal file alone.
    const isFused = shown?.response.views.includes("fused") ?? true;
    this.#root.querySelector(".settings").inert = !isFused;

    // A click sends the current settings, so a download need not wait for their preview, but only for the files'.
    const hasResult = !isEditing && !this.transport.isOffline && isEqual(shown?.payload.scene.slots, scene.slots);
    this.#root.querySelector(".export [data-action=score]").disabled = !hasResult || !isFused;
    for (const button of this.#root.querySelectorAll("[data-action=download]")) {
      const isAvailable = button.value !== "stokes" || shown?.response.views.includes("aolp");
      button.disabled = !hasResult || !isAvailable || this.#isDownloading;
    }
  }

  #renderVideo({scene, video, model, settings, view, view_settings}, description, timeline) {
    const isReplacingFile = this.#store.pendingEdits.some(({panel}) => panel === "slots");
    if (description) this.#root.toggleAttribute("data-has-video", Boolean(description.is_video));
    const hasVideo = this.#root.hasAttribute("data-has-video");
    const {time_offset, temporal_smoothing} = video;
    const payload = {scene, video: {time_offset, temporal_smoothing}, model, settings, view, view_settings};
    this.#videoControls.render(timeline, scene.slots.every(files => files.length));
    this.#videoRenderer.retainFiles(scene.slots);
    this.#videoRenderer.render(hasVideo && !isReplacingFile ? payload : null, timeline);
  }

  #getActivity(isBusy, isReading) {
    if (this.transport.isOffline) return "No connection to the server. Retrying…";
    if (isBusy) return isReading ? "Reading…" : "Fusing…";
    if (this.#isDownloading || this.#fullSizeImages.isPending) return "Fusing at full size…";
    if (this.#requestedScores && !this.#scores.current) return "Scoring the models…";
  }

  /** Return what to show in place of the image, or undefined. */
  #getPrompt(description, preview, isLive) {
    const {slots, leftover_slot} = this.#store.scene;
    const labels = this.#config.slot_labels;
    if (!description) return;
    // The error of a complete scene can tell more than that of one file, such as that the two are swapped.
    const responses = [description, ...(description.is_complete ? [preview] : description.slots ?? [])];
    const failure = responses.find(response => response?.error);
    if (leftover_slot !== null && !description.slots?.[1 - leftover_slot].error) {
      const text = `${labels[leftover_slot]} still contains ${slots[leftover_slot][0].name}, from the previous pair.`;
      return {text: `${text} Does it belong with the new file?`, actions: {replace: "Replace it", keep: "Keep it"}};
    }
    if (failure) {
      const actions = failure.is_swapped ? {swap: "Swap the two files"} : {};
      // A queued model may run on a shared GPU, whose rejections are temporary.
      if (failure.is_transient || !(isLive || failure.is_swapped)) actions.retry = "Try again";
      return {text: failure.error, isError: true, actions};
    }
    if (!description.is_complete) {
      const missing = labels.filter((_, slot) => !slots[slot].length).join(" and ");
      const hint = slots.flat().length ? this.#config.single_file_hint : "";
      return {text: `Still needed: ${missing}. Drop a file on its slot, or press Upload.\n${hint}`.trim()};
    }
  }
}
