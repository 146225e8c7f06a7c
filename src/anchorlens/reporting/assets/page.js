// Opens the packed data, and wires up the switch for site and position.
function unpack(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

const [charts, samples] = await Promise.all(["chart-data", "sample-data"].map((id) => unpack(id).json()));
const explorer = new Explorer(samples);
const chosenView = () => `${byId("site").value}_${byId("position").value}`;

async function showView() {
  const view = chosenView();
  const parts = [...document.querySelectorAll("[data-view]")];
  for (const part of parts) part.hidden = part.dataset.view !== view;
  byId("no-view").hidden = parts.some((part) => !part.hidden);
  for (const figure of document.querySelectorAll("figure:not([hidden])")) {
    const container = figure.querySelector(".chart");
    if (!container.fit) drawChart(container, charts[figure.dataset.chart]);
  }
  fitCharts();
  const scores = byId(`scores-${view}`) && new Uint8Array(await unpack(`scores-${view}`).arrayBuffer());
  // The reader may have switched again while these were being opened.
  if (view !== chosenView()) return;
  explorer.setScores(scores);
  document.body.dataset.shown = view;
}

byId("site").onchange = byId("position").onchange = showView;
addEventListener("resize", fitCharts);
matchMedia("print").addEventListener("change", fitCharts);
addEventListener("scroll", () => (tooltip.hidden = true));
await showView();
