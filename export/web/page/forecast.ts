import type { Forecast, Manifest } from "../src";
import { attempt } from "./activity";
import { chart } from "./chart";
import { element, find, onFile, showView } from "./dom";
import type { Session } from "./session";
import type { View } from "./view";

const LEVELS = [0.1, 0.5, 0.9]; // Every forecaster has these.
const MOST_WARNINGS = 5;

export function showForecast(session: Session, { schema, levels }: Manifest<"forecast">): View {
  showView("forecast");
  const [input, choice] = [
    find<HTMLInputElement>("#task input"),
    find<HTMLSelectElement>("select"),
  ];
  const { id, time, target } = schema.columns;
  const names = [...id, ...time, ...target, ...schema.covariates.map(({ name }) => name)];
  find("#task .picker span").textContent = `With the columns ${[...new Set(names)].join(", ")}`;

  const { unit, count } = schema.frequency;
  const places = LEVELS.map((level) => levels.indexOf(level));
  const closed = new AbortController();
  const draw = chart(find("#chart"), unit !== "step", closed.signal);
  const spellTime = (wall: number) => {
    if (unit === "step") return String(wall);
    const length = unit !== "second" || count >= 86_400 ? 10 : count >= 60 ? 16 : 19;
    return new Date(1000 * wall).toISOString().replace("T", " ").slice(0, length);
  };

  function show({ history, predictions, warnings }: Forecast): void {
    const rows = predictions.map(({ time, quantiles }) => [
      time,
      ...places.map((at) => quantiles[at]),
    ]);
    const notes = warnings.slice(0, MOST_WARNINGS).map((text) => element("li", "", text));
    const spellValue = formatFor(rows.flatMap((row) => row.slice(1)));
    find(".warnings").replaceChildren(...notes);
    find("tbody").replaceChildren(
      ...rows.map(([wall, ...values]) => tableRow([spellTime(wall), ...values.map(spellValue)])),
    );
    draw(history.slice(-Math.max(3 * schema.horizon, 28)), rows);
  }

  let latest: { table: File } | undefined;
  async function answer(table: File, stopped: AbortSignal): Promise<void> {
    find("#task .picker strong").textContent = table.name;
    find("#forecast").hidden = true;
    latest = undefined;
    const forecasts = await session.use(stopped, (model) => model.forecast(table));
    latest = { table };
    choice.length = 0;
    for (const { id, target } of forecasts) choice.add(new Option([...id, target].join(" · ")));
    choice.hidden = forecasts.length === 1;
    choice.onchange = () => show(forecasts[choice.selectedIndex]);
    find("#forecast").hidden = false;
    show(forecasts[0]);
  }

  onFile(input, (table) => attempt("Forecasting", (stopped) => answer(table, stopped)));
  return { answer, input: () => latest, close: () => closed.abort() };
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
