// Sends the chosen file for a preview whenever something changes, and at last for good.

const form = /** @type {HTMLFormElement} */ (document.getElementById("import"));
const picker = /** @type {HTMLInputElement} */ (form.querySelector("[type=file]"));
const options = /** @type {HTMLFieldSetElement} */ (form.querySelector("fieldset"));
const result = /** @type {HTMLElement} */ (document.getElementById("result"));

/** What the user has said of the columns, oldest first. @type {string[]} */
let columns = [];
let newest = 0;

/** @type {(className: string, textContent: string) => Node[]} */
const message = (className, textContent) => [
  Object.assign(document.createElement("p"), { className, textContent }),
];

/** @type {(file: File, query: URLSearchParams) => Promise<Node[]>} */
async function answerTo(file, query) {
  if (file.size > Number(picker.dataset.mostBytes)) {
    return message(
      "alert",
      "This file is too large. Split it, or use “hopwire import”, which takes any size.",
    );
  }
  const response = await fetch(`/admin/import?${query}`, { method: "POST", body: file });
  if (response.redirected)
    return message(
      "alert",
      "Your session has ended. Sign in again in another tab, then choose the file again.",
    );
  if (response.headers.get("Content-Type")?.includes("json"))
    return message("alert", (await response.json()).detail);
  const { body } = new DOMParser().parseFromString(await response.text(), "text/html");
  return body.querySelector("[data-outcome]")
    ? [...body.childNodes]
    : message(
        "alert",
        body.querySelector("[role=alert]")?.textContent ?? `Error ${response.status}.`,
      );
}

/** @param {boolean} isForGood */
async function send(isForGood) {
  const [file, turn, focused] = [picker.files?.[0], ++newest, document.activeElement?.id];
  if (!file) {
    result.ariaBusy = null;
    return result.replaceChildren();
  }
  const query = new URLSearchParams(
    [...new FormData(form)].map(([name, value]) => [name, String(value)]),
  );
  for (const column of columns) query.append("column", column);
  if (isForGood) query.set("for_good", "on");
  if (isForGood || !result.querySelector("[data-column]"))
    result.replaceChildren(...message("muted", isForGood ? "Importing…" : "Reading the file…"));
  result.ariaBusy = "true";
  // A change now would hide the outcome behind a new preview.
  options.disabled = isForGood;
  // It would import something other than what is shown.
  result.querySelector("[data-import]")?.setAttribute("disabled", "");
  const answer = await answerTo(file, query).catch(() =>
    message(
      "alert",
      "The file could not be sent. Choose it again: no link is ever imported twice.",
    ),
  );
  if (turn !== newest) return;
  result.ariaBusy = null;
  options.disabled = false;
  result.replaceChildren(...answer);
  if (focused) document.getElementById(focused)?.focus();
}

// A browser reports no change when the same file is chosen again, even if it has been mended.
picker.addEventListener("click", () => {
  picker.value = "";
  void send(false);
});
form.addEventListener("change", ({ target }) => {
  // Another file, or another table of it, has other columns.
  if (target === picker || (target instanceof HTMLInputElement && target.name === "table"))
    columns = [];
  if (target instanceof HTMLSelectElement && "column" in target.dataset) columns.push(target.value);
  void send(false);
});
addEventListener("beforeunload", (event) => options.disabled && event.preventDefault());
form.addEventListener("submit", (event) => event.preventDefault());
result.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLElement && "import" in target.dataset) void send(true);
});
