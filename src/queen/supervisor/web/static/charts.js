// The charts. Each legend shows the latest values, or those under the pointer. Dragging over one zooms.
"use strict";

const CHART_HEIGHT = 148;
const CHART_FONT = "11px system-ui, sans-serif";
const TIME_STEPS = [10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800];
const WHOLE_STEPS = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();
const WAIT_STEPS = [0.01, 0.05, 0.1, 0.5, 1, 2, 5, 10, 30, 120, 300, 600, 1800, 7200, 21600, 172800, 864000, 8640000];
// These are in the legend only when there is some. What workers do not report is drawn apart.
const VAGUE = { running: "state unknown", finished: "outcome unknown", put_back: "put back" };
const LABELS = { ...VAGUE, wait: "of waiting jobs", waited: "jobs that began had waited" };

// None where the right edge would cut it.
function timeLabel(plot, tick, step) {
  const time = clock(tick * 1000);
  const label = step >= 3600 && time === "00:00:00" ? DATE.format(tick * 1000) : time.slice(0, step < 60 ? 8 : 5);
  const room = plot.valToPos(plot.scales.x.max, "x") - plot.valToPos(tick, "x");
  return room < 3 * label.length ? null : label;
}

// An incident is a band for as long as it lasted, and a deploy is a line.
function drawMarks(plot, marks) {
  const { ctx, bbox } = plot;
  const place = (time) => Math.max(bbox.left, plot.valToPos(Math.min(time ?? Infinity, plot.scales.x.max), "x", true));
  const colours = { incident: cssColor("bad"), deploy: cssColor("accent") };
  ctx.save();
  for (const [kind, began, ended] of marks) {
    if ((ended ?? Infinity) < plot.scales.x.min) continue;
    const width = Math.max(2 * uPlot.pxRatio, kind === "incident" ? place(ended) - place(began) : 0);
    ctx.fillStyle = colours[kind] + (kind === "incident" ? "26" : "80");
    ctx.fillRect(place(began), bbox.top, width, bbox.height);
    ctx.fillStyle = colours[kind];
    ctx.fillRect(place(began), bbox.top - 4 * uPlot.pxRatio, width, 4 * uPlot.pxRatio);
  }
  ctx.restore();
}

class Chart {
  // The `stacked` series lie on each other, the first at the bottom. The `dashed` ones are lines over them.
  constructor({ title, stacked, dashed = [], stepped = false, steps, unit = amount, whenEmpty }) {
    Object.assign(this, { title, stacked, dashed, stepped, steps, unit, whenEmpty });
    this.names = [...stacked, ...dashed];
    this.values = this.names.map(() => element("b"));
    const legend = this.names.map((name, index) =>
      this.names.length > 1
        ? element("span", "", element("i", `swatch ${name}`), `${LABELS[name] ?? name} `, this.values[index])
        : this.values[index],
    );
    this.area = element("div", "plot");
    this.area.role = "img";
    this.notice = element("p", "notice");
    this.time = element("span", "time");
    const caption = element("figcaption", "", element("h3", "", title), element("div", "legend", ...legend));
    this.node = element("figure", "", caption, this.area, this.notice, this.time);
    new ResizeObserver(() => this.plot?.setSize(this.size())).observe(this.area);
  }

  size() {
    return { width: this.area.clientWidth, height: CHART_HEIGHT };
  }

  show({ times, history, range, marks, until, zoom }) {
    Object.assign(this, { times, history, range, marks, until, zoom });
    // A layer that is unknown adds nothing, and there is a gap where all are.
    let below = times.map((_, at) => (this.stacked.some((name) => history[name][at] != null) ? 0 : null));
    const layers = this.stacked.map((name) => {
      below = below.map((sum, at) => (sum == null ? null : sum + history[name][at]));
      return below;
    });
    const data = [times, ...layers, ...this.dashed.map((name) => history[name])];
    if (this.plot) this.plot.setData(data);
    else this.plot = new uPlot(this.options(), data, this.area);

    const known = data.slice(1).flat().filter((value) => value != null);
    const latest = this.names.map((name) => `${LABELS[name] ?? name} ${this.unit(history[name].at(-1))}`);
    const summary = `${this.title}: now ${latest.join(", ")}; peak ${this.unit(Math.max(...known))}`;
    if (known.length) {
      this.node.classList.remove("blank");
      this.area.ariaLabel = summary;
    } else this.showNotice(times.length > 1 ? this.whenEmpty : "Collecting…");
    this.describe(this.plot.cursor.idx);
  }

  showNotice(words) {
    this.node.classList.add("blank");
    setText(this.notice, (this.area.ariaLabel = words));
  }

  // A canvas does not follow the style sheet.
  recolor() {
    this.plot?.destroy();
    this.plot = null;
    if (this.times && !this.node.classList.contains("blank")) this.show(this);
  }

  describe(index) {
    this.names.forEach((name, at) => {
      // A window on the past has no present value.
      setText(this.values[at], this.until && index == null ? "" : this.unit(this.history[name].at(index ?? -1)));
      if (name in VAGUE) this.values[at].parentNode.hidden = !this.history[name].some(Boolean);
    });
    const format = this.range[1] - this.range[0] > 7200 ? dateAndClock : clock;
    setText(this.time, this.times[index] ? format(this.times[index] * 1000) : "");
  }

  options() {
    const paths = this.stepped ? uPlot.paths.stepped({ align: 1 }) : uPlot.paths.linear();
    const line = (name) => ({ stroke: cssColor(name), paths, points: { show: false } });
    const layered = this.stacked.length > 1;
    const layer = (name) => ({
      ...line(name),
      width: layered ? 0 : 1.75,
      fill: cssColor(name) + (layered ? "d9" : "22"),
    });
    const axis = { stroke: cssColor("muted"), font: CHART_FONT, ticks: { show: false } };
    return {
      ...this.size(),
      padding: [8, 4, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: true, setScale: false, dist: 8 }, points: { show: false }, sync: { key: "charts" } },
      hooks: {
        setCursor: [(plot) => this.describe(plot.cursor.idx)],
        setSelect: [
          (plot) => {
            const { left, width } = plot.select;
            // The charts share their cursor, and only the one under the pointer has its event.
            if (width && plot.cursor.event) this.zoom(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
            plot.setSelect({ width: 0, height: 0 }, false);
          },
        ],
        // Beneath the series, so that a long incident does not tint them.
        drawAxes: [(plot) => drawMarks(plot, this.marks ?? [])],
      },
      series: [
        {},
        ...this.stacked.map(layer),
        ...this.dashed.map((name) => ({ ...line(name), width: 1.5, dash: [4 * uPlot.pxRatio, 3 * uPlot.pxRatio] })),
      ],
      bands: this.stacked.slice(1).map((_, index) => ({ series: [index + 2, index + 1] })),
      scales: {
        x: { range: () => this.range },
        y: { range: (_, least, most) => [0, Math.max(most ?? 0, 1) * 1.12] },
      },
      axes: [
        {
          ...axis,
          size: 26,
          space: 64,
          incrs: TIME_STEPS,
          grid: { show: false },
          values: (plot, ticks, _axis, _space, step) => ticks.map((tick) => timeLabel(plot, tick, step)),
        },
        {
          ...axis,
          size: 50,
          space: 24,
          grid: { stroke: cssColor("line"), width: 1 },
          values: (_, ticks) => ticks.map((tick) => (this.unit === amount ? COMPACT.format(tick) : this.unit(tick))),
          ...(this.steps && { incrs: this.steps }),
        },
      ],
    };
  }
}

const CHARTS = [
  new Chart({ title: "Pending jobs", stacked: ["depth"], steps: WHOLE_STEPS, whenEmpty: "The depth is unknown." }),
  new Chart({
    title: "Workers",
    stacked: ["busy", "idle", "running", "draining"],
    dashed: ["desired"],
    stepped: true,
    steps: WHOLE_STEPS,
  }),
  new Chart({
    title: "Tries per second",
    stacked: ["succeeded", "failed", "put_back", "finished"],
    whenEmpty: "Unknown: no worker here has reported its jobs.",
  }),
  new Chart({
    title: "Wait",
    stacked: ["wait"],
    dashed: ["waited"],
    steps: WAIT_STEPS,
    unit: duration,
    whenEmpty: "The wait is unknown.",
  }),
];
byId("charts").append(...CHARTS.map((chart) => chart.node));
