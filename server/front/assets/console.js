// The little that the console's pages cannot do with HTML alone.

/** @type {(selector: string, within?: ParentNode) => HTMLInputElement[]} */
const all = (selector, within = document) =>
  [...within.querySelectorAll(selector)].map((found) => /** @type {any} */ (found));

// The server writes times, and cuts charts, in this zone.
const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);
// biome-ignore lint/suspicious/noDocumentCookie: `cookieStore` is missing over plain HTTP.
document.cookie = `hopwire_zone=${zone}; Path=/admin; Max-Age=31536000; SameSite=Lax`;

/** @param {HTMLElement} button */
async function copy(button) {
  const text = button.dataset.copy ?? "";
  if (isSecureContext) {
    await navigator.clipboard.writeText(text);
  } else {
    // Over plain HTTP there is no `navigator.clipboard`.
    const field = Object.assign(document.createElement("textarea"), {
      value: text,
      className: "unseen",
    });
    button.after(field);
    field.select();
    document.execCommand("copy");
    field.remove();
    button.focus();
  }
  button.dataset.said = "Copied";
  setTimeout(() => delete button.dataset.said, 1500);
}

/** Adds a blank rule or variant to the list before the button. @param {HTMLElement} button */
function add(button) {
  const blanks = /** @type {HTMLTemplateElement} */ (document.getElementById("blanks"));
  const item = document.importNode(all(button.dataset.add ?? "", blanks.content)[0], true);
  button.previousElementSibling?.append(item);
  all("input:not([type=hidden])", item)[0].focus();
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (!button) return;
  const item = button.closest("[data-item]");
  if ("copy" in button.dataset) void copy(button);
  if ("add" in button.dataset) add(button);
  if ("raise" in button.dataset && item) item.previousElementSibling?.before(item);
  if ("remove" in button.dataset && item) {
    /** @type {HTMLElement | null | undefined} */ (item.parentElement?.nextElementSibling)?.focus();
    item.remove();
  }
});

/** Says how many links are ticked, and names them where the user confirms deleting them. */
function showChosen() {
  const [boxes, [master]] = [all(".rows [type=checkbox]"), all("[data-choose-all]")];
  if (!master) return;
  const chosen = boxes.filter((box) => box.checked);
  master.checked = chosen.length === boxes.length;
  master.indeterminate = chosen.length > 0 && !master.checked;
  all(".bulk output")[0].value = `${chosen.length} chosen`;
  all("[data-chosen-count]")[0].textContent =
    `${chosen.length} ${chosen.length === 1 ? "link" : "links"}`;
  all("[data-chosen-names]")[0].replaceChildren(
    ...chosen.map((box) => Object.assign(document.createElement("li"), { textContent: box.value })),
  );
}

addEventListener("pageshow", showChosen);
document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.closest(".filters"))
    target.form?.requestSubmit();
  if (target instanceof HTMLInputElement && target.matches(".links [type=checkbox]")) {
    if ("chooseAll" in target.dataset)
      for (const box of all(".rows [type=checkbox]")) box.checked = target.checked;
    showChosen();
  }
});

document.addEventListener("keydown", (event) => {
  const isTyping = document.activeElement?.matches("input:not([type=checkbox]), textarea, select");
  const [field] = event.key === "/" ? all("[name=q]") : [];
  if (field && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    field.focus();
  }
});

all("[popover][data-open]")[0]?.showPopover();
// On a phone the menu scrolls sideways.
const [current] = all(".side [aria-current]");
current?.parentElement?.scrollTo({ left: current.offsetLeft - innerWidth / 3 });

// The browser knows the names of countries and languages.
for (const type of /** @type {const} */ (["region", "language"])) {
  const names = new Intl.DisplayNames("en", { type });
  for (const name of all(`[data-kind=${type}] bdi`)) {
    const code = name.textContent;
    if ((type === "region" ? /^[A-Z]{2}$/ : /^[a-z]{2,3}$/).test(code))
      name.textContent = names.of(code) ?? code;
  }
}
