// Fetches an export in parts and joins them, so that the server never holds the whole file.

const form = /** @type {HTMLFormElement} */ (document.getElementById("export"));
const button = /** @type {HTMLButtonElement} */ (form.querySelector("button"));
const status = /** @type {HTMLOutputElement} */ (form.querySelector("output"));

async function download() {
  const query = new URLSearchParams({ in_parts: "on" });
  for (const [name, value] of new FormData(form)) query.set(name, String(value));
  let file = new Blob();
  for (let cursor = /** @type {string | null} */ (""); cursor !== null; ) {
    query.set("cursor", cursor);
    const response = await fetch(`${form.action}?${query}`);
    if (!response.ok || response.redirected) {
      if (cursor) throw new Error(response.statusText);
      // The server's own page says what is wrong.
      return form.submit();
    }
    file = new Blob([file, await response.blob()]);
    cursor = response.headers.get("Next-Cursor");
    status.value = `${Math.ceil(file.size / 1e6)} MB so far…`;
  }
  const [href, name] = [URL.createObjectURL(file), `links.${query.get("format")}`];
  Object.assign(document.createElement("a"), { href, download: name }).click();
  status.value = `${name} is ready.`;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  button.disabled = true;
  await download().catch(() => {
    status.value = "The export stopped, and nothing was saved. Try again, or use “hopwire export”.";
  });
  button.disabled = false;
});
