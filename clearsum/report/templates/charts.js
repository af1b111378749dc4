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

  const isStale = (chart, width = chart.clientWidth) => width > 0 && widths.get(chart) !== width;

  function draw(chart, width) {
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

  // One chart at a time, from the top of the screen, so that the page answers in between and what
  // was scrolled past is never drawn.
  let isPrinting = false;
  let timer;
  function drawNext() {
    const distance = (chart) => Math.abs(chart.getBoundingClientRect().top);
    const [chart] = [...near].filter((each) => isStale(each)).sort((a, b) => distance(a) - distance(b));
    if (isPrinting || !chart) return;
    refresh();
    draw(chart, chart.clientWidth);
  }
  function refresh() {
    clearTimeout(timer);
    timer = setTimeout(drawNext);
  }
  const approach = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) near[isIntersecting ? "add" : "delete"](target);
    refresh();
  }, { rootMargin: "300px" });
  const resize = new ResizeObserver(refresh);
  for (const chart of charts) {
    approach.observe(chart);
    resize.observe(chart);
  }
  // The browser takes its picture as soon as this returns, so nothing here may wait.
  addEventListener("beforeprint", () => {
    isPrinting = true;
    for (const chart of charts) if (isStale(chart, PRINTED_WIDTH)) draw(chart, PRINTED_WIDTH);
  });
  addEventListener("afterprint", () => {
    isPrinting = false;
    refresh();
  });
})();
