// Draws each .chart from the JSON beside it: when it nears the screen, and all of them for print.
(() => {
  const charts = document.querySelectorAll(".chart");
  const PRINTED_WIDTH = 460; // The style sheet puts two of these across a page.
  const isTouched = matchMedia("(pointer: coarse)").matches;
  // Naming the buttons leaves out the one that would upload the chart.
  const buttons = [["zoomIn2d", "zoomOut2d", "pan2d", "zoom2d", "resetScale2d"]];
  // The service links to this script, and its content security policy forbids making a picture.
  if (!document.currentScript.src) buttons[0].push("toImage");
  const widths = new Map();
  const near = new Set();

  function draw(chart, width) {
    if (!width || widths.get(chart) === width) return;
    widths.set(chart, width);
    const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
    if (isTouched) layout.dragmode = false; // A finger must still scroll the page.
    Plotly.newPlot(chart, data, { ...layout, width }, {
      modeBarButtons: buttons,
      displaylogo: false,
      showTips: false,
      doubleClick: "reset",
      toImageButtonOptions: { filename: "chart", scale: 2 },
    });
  }

  let isPrinting = false;
  const refresh = () => isPrinting || near.forEach((chart) => draw(chart, chart.clientWidth));
  const approach = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) near[isIntersecting ? "add" : "delete"](target);
    refresh();
  }, { rootMargin: "300px" });
  const resize = new ResizeObserver(() => requestAnimationFrame(refresh));
  for (const chart of charts) {
    approach.observe(chart);
    resize.observe(chart);
  }
  // The browser takes its picture as soon as this returns, so nothing here may wait.
  addEventListener("beforeprint", () => {
    isPrinting = true;
    for (const chart of charts) draw(chart, PRINTED_WIDTH);
  });
  addEventListener("afterprint", () => {
    isPrinting = false;
    refresh();
  });
})();
