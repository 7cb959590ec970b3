// Draws each `data-chart`, and keeps the operations page fresh.

/**
 * @typedef {object} Chart What chart.rs writes.
 * @property {"bars" | "lines"} kind
 * @property {"count" | "micros"} unit
 * @property {string[]} ticks
 * @property {string[]} labels
 * @property {[string, (number | null)[]][]} series
 */

const REFRESH_MS = 2000;
const HEIGHT = 220;
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const steps = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].flatMap((power) =>
  [1, 2, 5].map((step) => step * 10 ** power),
);

/** @type {(micros: number) => string} */
const duration = (micros) =>
  micros < 1000 ? `${whole.format(micros)} µs` : `${whole.format(micros / 1000)} ms`;

/** A canvas cannot read the theme's colours itself. @param {string} name */
function colour(name) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/** Draws it, and returns a function that reads its data again. @param {HTMLElement} box */
function draw(box) {
  /** @type {() => Chart} */
  const read = () => JSON.parse(box.dataset.chart ?? "");
  let chart = read();
  /** @type {() => uPlot.AlignedData} */
  const data = () => [[...chart.ticks.keys()], ...chart.series.map(([, values]) => values)];
  const { kind, unit, series } = chart;
  const isTime = unit === "micros";
  const isBars = kind === "bars";
  const axis = {
    stroke: () => colour("muted"),
    font: `11px ${getComputedStyle(box).fontFamily}`,
    ticks: { show: false },
  };
  const plot = new uPlot(
    {
      width: box.clientWidth,
      height: HEIGHT,
      padding: [12, 20, 0, 0],
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: {
        x: { time: false, range: () => [-0.5, Math.max(chart.ticks.length, 1) - 0.5] },
        y: { range: (_plot, _least, most) => [0, Math.max(most * 1.08, 1)] },
      },
      axes: [
        {
          ...axis,
          size: 30,
          space: 70,
          incrs: [1, 2, 3, 4, 7, 14, 30, 60, ...steps.slice(6)],
          grid: { show: false },
          values: (_plot, places) => places.map((place) => chart.ticks[place] ?? ""),
        },
        {
          ...axis,
          size: isTime ? 60 : 46,
          space: 40,
          incrs: isTime ? undefined : steps,
          grid: { stroke: () => colour("line"), width: 1 },
          values: (_plot, values) => values.map(isTime ? duration : compact.format),
        },
      ],
      series: [
        { label: " ", value: (_plot, place) => chart.labels[place] ?? "" },
        ...series.map(([label], index) => {
          const paint = () => colour(index === 0 ? "accent" : isBars ? "edge" : "info");
          /** @type {uPlot.Series} */
          const shared = {
            label,
            stroke: paint,
            value: (_plot, value) =>
              value === null ? "" : (isTime ? duration : whole.format)(value),
          };
          return isBars
            ? {
                ...shared,
                fill: paint,
                width: 0,
                show: index === 0 || !series[0][1].some(Boolean),
                points: { show: false },
                paths: uPlot.paths.bars?.({ size: [0.72, 48], radius: 0.15 }),
              }
            : {
                ...shared,
                width: 2,
                points: { show: false, size: 4, fill: paint, filter: loneValues },
              };
        }),
      ],
      legend: {
        markers: {
          width: 0,
          fill: (_plot, index) => `var(--${index === 1 ? "accent" : isBars ? "edge" : "info"})`,
        },
      },
    },
    data(),
    box,
  );
  new ResizeObserver(() => plot.setSize({ width: box.clientWidth, height: HEIGHT })).observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw());
  return () => {
    chart = read();
    plot.setData(data());
  };
}

/** A value between two gaps has no line, so it gets a dot. @type {(plot: uPlot, index: number) => number[]} */
function loneValues(plot, index) {
  const values = Array.from(plot.data[index], (value) => typeof value === "number");
  return [...values.keys()].filter(
    (place) => values[place] && !values[place - 1] && !values[place + 1],
  );
}

const boxes = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("[data-chart]")]);
const redraws = boxes.map(draw);

/** @param {HTMLElement} badge */
async function refresh(badge) {
  if (!document.hidden) {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(5000) }).catch(
      () => null,
    );
    if (response?.redirected) return location.reload();
    const html = response?.ok ? await response.text().catch(() => null) : null;
    const [state, words] = html ? ["Active", "Live"] : ["Critical", "No answer"];
    if (badge.dataset.state !== state) [badge.dataset.state, badge.textContent] = [state, words];
    if (html) {
      const fresh = new DOMParser().parseFromString(html, "text/html");
      for (const part of fresh.querySelectorAll("[data-live]")) {
        document.getElementById(part.id)?.replaceWith(part);
      }
      for (const box of boxes) box.dataset.chart = fresh.getElementById(box.id)?.dataset.chart;
      for (const redraw of redraws) redraw();
    }
  }
  setTimeout(refresh, REFRESH_MS, badge);
}

const badge = document.getElementById("liveness");
if (badge) setTimeout(refresh, REFRESH_MS, badge);
