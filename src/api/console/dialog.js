// Forms and confirmations, in a native modal `<dialog>`.

import { generateIdempotencyKey } from "./api.js";
import { TIME_ZONE, createElement, formatError, renderButton, renderRow, setChildren } from "./dom.js";

/** @import { Json } from "./api.js" */
/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"text" | "number" | "time" | "flag" | "lines"} [kind] An empty number or time is `null`.
 * @property {any} [value]
 * @property {string} [hint]
 * @property {boolean} [required]
 * @property {[string, string][]} [choices] Values and their labels.
 */

/** @param {string} utcTimestamp */
function formatLocalTime(utcTimestamp) {
  const date = new Date(utcTimestamp);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/** @param {Field} field */
function renderInput({ name, kind = "text", value, required = false, choices }) {
  if (choices) return createElement("select", { name }, ...choices.map(([id, label]) => createElement("option", { value: id }, label)));
  if (kind === "lines") return createElement("textarea", { name, required, rows: 4, value: value ?? "" });
  if (kind === "flag") return createElement("input", { name, type: "checkbox", checked: Boolean(value) });
  if (kind === "time")
    return createElement("input", { name, required, type: "datetime-local", step: "1", value: value ? formatLocalTime(value) : "" });
  return createElement("input", { name, required, type: kind, value: value ?? "", autocomplete: "off" });
}

/** @param {Field} field @param {ReturnType<typeof renderInput>} input */
function readInputValue({ kind }, input) {
  if (kind === "flag") return "checked" in input && input.checked;
  if (kind === "number") return input.value === "" ? null : Number(input.value);
  if (kind === "time") return input.value === "" ? null : new Date(input.value).toISOString();
  return input.value.trim();
}

/**
 * If `submit` fails, the dialog stays open and shows the error. Resubmitting the same values reuses their idempotency key.
 * @param {object} form
 * @param {string} form.title
 * @param {string} form.submitLabel
 * @param {string} [form.warning] Shown for an irreversible action.
 * @param {boolean} [form.isDestructive] Makes the submit button red, and focuses Close initially.
 * @param {Field[]} [form.fields]
 * @param {(values: Json, extras: { changed: Json, idempotencyKey: string }) => Promise<unknown>} form.submit
 */
export function openDialog({ title, submitLabel, warning, isDestructive = false, fields = [], submit }) {
  const inputs = fields.map(renderInput);
  const readValues = () => Object.fromEntries(fields.map((field, index) => [field.name, readInputValue(field, inputs[index])]));
  const initialValues = readValues();
  const formKey = generateIdempotencyKey();
  /** @type {string[]} */
  const submissions = [];
  const labels = fields.map(({ label, kind, hint }, index) =>
    createElement("label", {}, kind === "time" ? `${label} (${TIME_ZONE})` : label, inputs[index], hint && createElement("small", {}, hint)),
  );
  const error = createElement("p", { className: "error", role: "alert" });
  const submitButton = createElement("button", { className: isDestructive ? "danger" : "primary" }, submitLabel);
  const closeButton = Object.assign(
    renderButton("Close", () => dialog.close()),
    { autofocus: isDestructive },
  );

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const values = readValues();
    const changed = Object.fromEntries(Object.entries(values).filter(([name, value]) => value !== initialValues[name]));
    submissions.push(JSON.stringify(values));
    submitButton.disabled = true;
    try {
      await submit(values, { changed, idempotencyKey: `${formKey}-${submissions.indexOf(JSON.stringify(values))}` });
      dialog.close();
    } catch (caughtError) {
      setChildren(error, formatError(caughtError));
    } finally {
      submitButton.disabled = false;
    }
  }
  const form = createElement(
    "form",
    { onsubmit },
    createElement("h2", {}, title),
    warning && createElement("p", {}, warning),
    ...labels,
    createElement("footer", {}, error, renderRow(submitButton, closeButton)),
  );
  /** @type {HTMLDialogElement} */
  const dialog = createElement("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Splits `text` into rows of cells, which are separated by tabs (pasted from a spreadsheet) or by ", ".
 * A comma without a following space is not a separator, because it may be part of a number.
 * @param {string | undefined} text @param {number} cellCountMax
 */
export function parseRows(text, cellCountMax) {
  return (text ?? "")
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const cells = line
        .trimEnd()
        .split(line.includes("\t") ? "\t" : /, |，/)
        .map((cell) => cell.trim());
      if (cells.length > cellCountMax) throw new Error(`“${line}” has more than ${cellCountMax} cells.`);
      return cells;
    });
}

/** Returns non-numeric text unchanged, so that the server reports the validation error. @param {string | undefined} cell */
export const parseInteger = (cell) => (cell && /^\d+$/.test(cell) ? Number(cell) : cell || undefined);
