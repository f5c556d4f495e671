import type { Remote } from "comlink";
import type { Forecast, Manifest } from "../src";
import { chart } from "./chart";
import { attempt, element, find, onFile, showView } from "./dom";
import type { Model } from "./worker";

const LEVELS = [0.1, 0.5, 0.9]; // Every forecaster has these.
const MOST_WARNINGS = 5;

export function showForecast(
  model: Remote<Model>,
  { schema, levels }: Manifest<"forecast">,
  closed: AbortSignal,
): void {
  showView("forecast");
  const [input, choice] = [
    find<HTMLInputElement>("#task input"),
    find<HTMLSelectElement>("select"),
  ];
  const { id, time, target } = schema.columns;
  const names = [...id, ...time, ...target, ...schema.covariates.map(({ name }) => name)];
  find("#task .picker span").textContent = `With the columns ${names.join(", ")}`;

  const { unit, count } = schema.frequency;
  const places = LEVELS.map((level) => levels.indexOf(level));
  const draw = chart(find("#chart"), unit !== "step", closed);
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

  onFile(input, (table) =>
    attempt("Forecasting", [input], async () => {
      find("#task .picker strong").textContent = table.name;
      find("#forecast").hidden = true;
      const forecasts = await model.forecast(table);
      choice.length = 0;
      for (const one of forecasts) choice.add(new Option([...one.id, one.target].join(" · ")));
      choice.hidden = forecasts.length === 1;
      choice.onchange = () => show(forecasts[choice.selectedIndex]);
      find("#forecast").hidden = false;
      show(forecasts[0]);
    }),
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
