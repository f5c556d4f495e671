import type { Forecast, ForecastOptions, Manifest } from "../src";
import { DAY, spellTime } from "../src/times";
import { attempt } from "./activity";
import { chart } from "./chart";
import { ROW_NUMBER } from "./columns";
import { element, find, onFile, showView } from "./dom";
import type { Session } from "./session";
import type { View } from "./view";

const LEVELS = [0.1, 0.5, 0.9]; // Every forecaster has these.
const MOST_WARNINGS = 5;
const FIRST_HORIZON = 14;

export function showForecast(session: Session, manifest: Manifest<"forecast">): View {
  showView("forecast");
  const { schema, levels, protocol } = manifest;
  const [form, choice] = [
    find<HTMLFormElement>("#task form"),
    find<HTMLSelectElement>("#forecast select"),
  ];
  const { id, time, target } = schema.columns;
  const names = [...id, ...time, ...target, ...schema.covariates.map(({ name }) => name)];
  find("#task .picker span").textContent = schema.general
    ? "With a header, and dates as in 2024-01-31. You can also paste one."
    : `With the columns ${[...new Set(names)].join(", ")}`;

  const places = LEVELS.map((level) => levels.indexOf(level));
  let drawn = new AbortController();

  function show({ history, predictions, warnings, dated }: Forecast): void {
    const rows = predictions.map(({ time, quantiles }) => [
      time,
      ...places.map((at) => quantiles[at]),
    ]);
    const notes = warnings.slice(0, MOST_WARNINGS).map((text) => element("li", "", text));
    const spellValue = formatFor(rows.flatMap((row) => row.slice(1)));
    const areWhole = (seconds: number) => rows.every(([wall]) => wall % seconds === 0);
    const length = areWhole(DAY) ? 10 : areWhole(60) ? 16 : 19;
    const spell = (wall: number) => spellTime(wall, dated).slice(0, dated ? length : undefined);
    find(".warnings").replaceChildren(...notes);
    find("tbody").replaceChildren(
      ...rows.map(([wall, ...values]) => tableRow([spell(wall), ...values.map(spellValue)])),
    );
    drawn.abort();
    drawn = new AbortController();
    chart(find("#chart"), dated, drawn.signal)(history.slice(-Math.max(4 * rows.length, 28)), rows);
  }

  /** Returns the fields in which the visitor tells a general model about a table. */
  async function tableFields(table: File, stopped: AbortSignal): Promise<HTMLElement[]> {
    const { names, time, target, id } = await session.use(stopped, (model) => model.columns(table));
    const { frequency, aggregate } = protocol!.choices;
    return [
      menu("Time", "time", [...names, ROW_NUMBER], time),
      menu("Target", "target", names, target),
      menu("Series id", "id", names, id, "None"),
      horizonField(String(FIRST_HORIZON)),
      menu("Frequency", "frequency", frequency.values!, "", "Find it"),
      menu("Aggregate", "aggregate", aggregate.values!, "", "None"),
    ];
  }

  let latest: { table: File; options: ForecastOptions } | undefined;
  async function run(table: File, stopped: AbortSignal): Promise<void> {
    find("#forecast").hidden = true;
    latest = undefined;
    const fields = [...form.elements] as HTMLInputElement[];
    const options = Object.fromEntries(
      fields.filter((it) => it.value).map((it) => [it.name, it.value]),
    );
    const forecasts = await session.use(stopped, (model) => model.forecast(table, options));
    latest = { table, options };
    choice.length = 0;
    for (const { id, target } of forecasts) choice.add(new Option([...id, target].join(" · ")));
    choice.hidden = forecasts.length === 1;
    choice.onchange = () => show(forecasts[choice.selectedIndex]);
    find("#forecast").hidden = false;
    show(forecasts[0]);
  }

  async function answer(table: File, stopped: AbortSignal): Promise<void> {
    find("#task .picker strong").textContent = table.name;
    find("#forecast").hidden = true;
    latest = undefined;
    form.replaceChildren();
    form.append(...(schema.general ? await tableFields(table, stopped) : [horizonField("")]));
    form.onchange = () => attempt("Forecasting", (stopped) => run(table, stopped));
    await run(table, stopped);
  }

  form.onsubmit = () => false;
  onFile(find("#task input"), (table) =>
    attempt("Forecasting", (stopped) => answer(table, stopped)),
  );
  return { answer, input: () => latest, close: () => drawn.abort() };
}

/** With `none`, the first entry stands for no value. */
function menu(label: string, name: string, values: string[], chosen = "", none = "") {
  const select = Object.assign(document.createElement("select"), { name, ariaLabel: label });
  if (none) select.add(new Option(none, ""));
  for (const value of values) select.add(new Option(value, value));
  select.value = chosen;
  return element("label", "choice", label, select);
}

function horizonField(value: string): HTMLElement {
  const settings = { name: "horizon", value, inputMode: "numeric", placeholder: "Steps ahead" };
  return element(
    "label",
    "choice",
    "Horizon",
    Object.assign(document.createElement("input"), settings),
  );
}

const tableRow = (cells: string[]) =>
  element("tr", "", ...cells.map((one) => element("td", "", one)));

/** The same decimals for all: none for counts, and otherwise four digits for the largest. */
function formatFor(values: number[]): (value: number) => string {
  const digits = Math.floor(Math.log10(Math.max(...values.map(Math.abs)))) + 1;
  const decimals = values.every(Number.isInteger) ? 0 : Math.min(Math.max(4 - digits, 0), 20);
  const options = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return new Intl.NumberFormat(undefined, options).format;
}
