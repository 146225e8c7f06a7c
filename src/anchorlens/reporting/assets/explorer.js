// The sample explorer, over the columns and score bytes that explorer.py packs.
const PAGE_SIZE = 15;
const NO_SCORE = 127;
const Q_ANCHORED = 128;

class Explorer {
  constructor(samples) {
    this.samples = samples;
    this.scores = null;
    samples.cells.forEach((cell, index) => byId("cell").add(new Option(cell.name, index)));
    for (let layer = 0; layer < samples.depth; layer++) byId("layer").add(new Option(layer, layer));
    byId("filters").oninput = () => this.filter();
    byId("previous").onclick = () => this.showPage(this.start - PAGE_SIZE);
    byId("next").onclick = () => this.showPage(this.start + PAGE_SIZE);
  }

  setScores(scores) {
    this.scores = scores;
    this.filter();
  }

  outcome(i) {
    return this.samples.refused[i] ? "refused" : this.samples.correct[i] ? "correct" : "hallucinated";
  }

  layerOf(i) {
    return this.layer === "" ? this.samples.cells[this.samples.cell[i]].bestLayer : +this.layer;
  }

  score(i, layer) {
    if (!this.scores || layer === null) return null;
    const at = i * this.samples.depth + layer;
    const [clean, knocked] = [this.scores[at], this.scores[at + this.scores.length / 2]];
    if (clean === NO_SCORE) return null;
    return { clean, knocked: knocked % Q_ANCHORED, pathway: knocked >= Q_ANCHORED ? "Q-Anchored" : "A-Anchored" };
  }

  filter() {
    const { samples } = this;
    const [search, cell, outcome, pathway] = ["search", "cell", "outcome", "pathway"].map((id) => byId(id).value);
    const words = search.toLowerCase().split(/\s+/).filter(Boolean);
    this.layer = byId("layer").value;
    if (words.length) {
      this.texts ??= samples.question.map((question, i) =>
        [question, samples.response[i], ...(samples.answers[i] ?? [])].join("\n").toLowerCase());
    }
    this.found = [...samples.question.keys()].filter((i) =>
      (!cell || samples.cell[i] === +cell) &&
      (!outcome || this.outcome(i) === outcome) &&
      (!pathway || this.score(i, this.layerOf(i))?.pathway === pathway) &&
      words.every((word) => this.texts[i].includes(word)));
    this.showPage(0);
  }

  showPage(start) {
    this.start = start;
    const page = this.found.slice(start, start + PAGE_SIZE);
    const [first, last, total] = [start + 1, start + page.length, this.found.length].map((n) => n.toLocaleString("en"));
    byId("count").textContent = page.length ? `${first}–${last} of ${total}` : "No sample matches";
    byId("previous").disabled = start === 0;
    byId("next").disabled = start + PAGE_SIZE >= this.found.length;
    byId("sample-list").replaceChildren(...page.map((i) => this.entry(i)));
  }

  entry(i) {
    const { samples } = this;
    const layer = this.layerOf(i);
    const score = this.score(i, layer);
    const answerSpan = samples.answer_span[i];
    const entry = html("details", { class: "sample" }, html("summary", {},
      html("span", { class: "question" }, ...highlighted(samples.question[i], samples.question_spans[i] ?? [])),
      html("span", { class: "response" }, ...highlighted(samples.response[i], answerSpan ? [answerSpan] : [])),
      html("span", { class: `outcome ${this.outcome(i)}` }, this.outcome(i)),
      html("span", { class: "score" }, score?.pathway ?? "No score",
        html("small", {}, score ? `${score.clean}% → ${score.knocked}%, layer ${layer}` : ""))));
    entry.addEventListener("toggle", () => this.explain(entry, i), { once: true });
    entry.addEventListener("toggle", fitCharts);
    return entry;
  }

  explain(entry, i) {
    const { samples } = this;
    const facts = [
      `Gold: ${samples.answers[i]?.join(" | ") || "none given"}`,
      `${samples.cells[samples.cell[i]].name}, row ${samples.row[i]}`,
      samples.cut_off[i] && "The response was cut off at the token limit.",
      samples.said_idk[i] && "Asked again with leave to decline, the model declined.",
    ];
    entry.append(...facts.filter(Boolean).map((fact) => html("p", { class: "aside" }, fact)));
    const scores = Array.from({ length: samples.depth }, (_, layer) => this.score(i, layer));
    const depth = scores.findLastIndex(Boolean) + 1;
    if (!depth) return;
    const container = html("div", { class: "chart" });
    entry.append(container);
    drawChart(container, sampleChart(scores.slice(0, depth)));
  }
}

// Spans count code points, as Python does, and may overlap.
function highlighted(text, spans) {
  const letters = Array.from(text ?? "");
  const parts = [];
  let done = 0;
  for (const [start, end] of [...spans].sort((a, b) => a[0] - b[0])) {
    if (end <= done) continue;
    const from = Math.max(start, done);
    parts.push(letters.slice(done, from).join(""), html("mark", {}, letters.slice(from, end).join("")));
    done = end;
  }
  return [...parts, letters.slice(done).join("")];
}

function sampleChart(scores) {
  const layers = [...scores.keys()];
  const none = layers.map(() => null);
  const line = (label, key, colour, dash) =>
    ({ label, colour, dash, x: layers, value: scores.map((score) => score?.[key] ?? null), low: none, high: none, n: none });
  const axis = (label, low, high, ticks) => ({ label, low, high, ticks, tick_labels: ticks.map(String) });
  const series = [line("Clean", "clean", "#0072B2", []), line("Knocked out", "knocked", "#D55E00", [3.5, 1.8])];
  const panel = {
    title: "", subtitle: "Q-Anchored wherever the lines lie on opposite sides of 50%", series, guide: [50, 0],
    x: axis("Layer", -0.5, layers.length - 0.5, layers.filter((layer) => layer % Math.ceil(layers.length / 8) === 0)),
    y: axis("Probability of correct (%)", -2, 102, [0, 25, 50, 75, 100]),
  };
  return { columns: 1, panels: [panel], legend: series };
}
