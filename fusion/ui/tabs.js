// Restores the selected task's tab after a reload. Gradio's own events would miss a click before the page is ready.

async function persistSelectedTab(root) {
  const storage = new StoredValue("task");
  const listTabs = () => [...root.querySelectorAll("#tabs [role=tab][data-tab-id]")];
  await waitUntilMounted(root, () => listTabs().length > 0);
  const storedId = storage.load();
  new MutationObserver(() => {
    const selected = listTabs().find(tab => tab.getAttribute("aria-selected") === "true");
    if (selected) storage.save(selected.dataset.tabId);
  }).observe(root, {attributeFilter: ["aria-selected"], subtree: true});
  listTabs().find(tab => tab.dataset.tabId === storedId)?.click();
}
