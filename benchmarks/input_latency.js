// Set the slider `input` to `value`, or with null click it. Return the seconds until `outputSelector` has changed and is decoded.
async (input, [outputSelector, value]) => {
    const TIMEOUT_MS = 60000;
    const getOutput = () => [...document.querySelectorAll(outputSelector)].at(-1);
    const getContent = () => getOutput()?.src ?? getOutput()?.textContent;
    const previousContent = getContent();
    const start = performance.now();
    if (value === null) {
        input.click();
    } else {
        input.value = value;
        input.dispatchEvent(new Event("input", {bubbles: true}));
    }
    while ([previousContent, undefined].includes(getContent())) {
        if (performance.now() - start > TIMEOUT_MS) {
            throw new Error(`${outputSelector} did not change within ${TIMEOUT_MS} ms`);
        }
        await new Promise(resolve => setTimeout(resolve, 1));
    }
    await getOutput().decode?.();
    return (performance.now() - start) / 1000;
}
