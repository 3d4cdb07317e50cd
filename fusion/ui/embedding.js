// A Space's iframe is sized to its content, so there a height in `vh` would depend on itself.
if (window.top !== window) {
  const BROWSER_AND_HOST_HEADER_PIXELS = 200;
  const height = Math.max(screen.availHeight - BROWSER_AND_HOST_HEADER_PIXELS, 0);
  document.documentElement.style.setProperty("--embedded-height", `${height}px`);
}
