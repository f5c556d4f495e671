import uPlot from "uplot";
import type { Reading } from "../src";

const HEIGHT = 240;

/** Returns what draws a history, and a forecast's rows of time, low, median and high. */
export function chart(parent: HTMLElement, dated: boolean, closed: AbortSignal) {
  // A canvas knows no CSS variables.
  const color = (name: string) => () => {
    parent.style.color = `var(--${name})`;
    return getComputedStyle(parent).color;
  };
  const axis = {
    stroke: color("faint"),
    grid: { stroke: color("line"), width: 1 },
    ticks: { show: false },
  };
  const edge = { stroke: color("tint"), width: 1, points: { show: false } };
  const compact = new Intl.NumberFormat(undefined, {
    notation: "compact",
    maximumSignificantDigits: 4,
  });
  const plot = new uPlot(
    {
      width: parent.clientWidth,
      height: HEIGHT,
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { time: dated } },
      tzDate: (wall) => uPlot.tzDate(new Date(1000 * wall), "Etc/UTC"),
      axes: [
        { ...axis, space: 64, size: 44, gap: 10, values: dated ? TIME_LABELS : undefined },
        { ...axis, size: 48, values: (_, ticks) => ticks.map(compact.format) },
      ],
      series: [
        {},
        {
          stroke: color("faint"),
          width: 1.5,
          points: { show: true, size: 3, fill: color("faint") },
        },
        edge,
        {
          stroke: color("accent"),
          width: 2,
          points: { show: true, size: 4, fill: color("accent") },
        },
        edge,
      ],
      bands: [{ series: [4, 2], fill: color("tint") }],
    },
    [[], [], [], [], []],
    parent,
  );

  const sizes = new ResizeObserver(() =>
    plot.setSize({ width: parent.clientWidth, height: HEIGHT }),
  );
  sizes.observe(parent);
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  scheme.addEventListener("change", () => plot.redraw(), { signal: closed });
  closed.addEventListener("abort", () => {
    sizes.disconnect();
    plot.destroy();
  });

  return (history: Reading[], forecast: number[][]) => {
    const rows = [
      ...history.map(({ time, value }) => [time, value, null, null, null]),
      ...forecast.map(([time, ...quantiles]) => [time, null, ...quantiles]),
    ];
    const columns = plot.series.map((_, column) => rows.map((row) => row[column]));
    plot.setData(columns as uPlot.AlignedData);
  };
}

// For ticks at least so many seconds apart: the label, and a second line at a new year, month or day.
const TIME_LABELS = [
  [365 * 86_400, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * 86_400, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [86_400, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
  [0, "{HH}:{mm}:{ss}", "\n{D} {MMM}", null, "\n{D} {MMM}", null, null, null, 1],
];
