// Plays each figure of class "player". report/player.py describes its data.
const decodeBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer;

function drawLabel(context, text, x, y) {
  Object.assign(context, { font: "15px sans-serif", textAlign: "center", lineJoin: "round", lineWidth: 3 });
  Object.assign(context, { strokeStyle: "#fff", fillStyle: "#000" });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

async function drawFrame(context, frame, palette, isCurrent) {
  const { width, height } = context.canvas;
  const image = frame.jpeg && (await createImageBitmap(new Blob([decodeBase64(frame.jpeg)])));
  if (!isCurrent()) return;
  context.clearRect(0, 0, width, height);
  if (image) context.drawImage(image, 0, 0, width, height);
  const points = new Uint16Array(decodeBase64(frame.points));
  for (let index = 0; index < points.length; index += 3) {
    context.fillStyle = palette[points[index + 2]];
    context.fillRect(points[index] - 1, points[index + 1] - 1, 2, 2);
  }
  for (const [trackId, ...corners] of frame.boxes) {
    const outline = new Path2D(`M${corners.join(" ")}Z`);
    Object.assign(context, { strokeStyle: palette[((trackId - 1) % (palette.length - 1)) + 1], lineWidth: 2 });
    context.stroke(outline);
  }
  for (const [text, x, y] of frame.labels) drawLabel(context, text, x * width, y * height);
}

for (const figure of document.querySelectorAll(".player")) {
  const { frames, palette, period_ms: periodMs } = JSON.parse(figure.querySelector("script").textContent);
  const [canvas, button, slider, output] = ["canvas", "button", "input", "output"].map((tag) =>
    figure.querySelector(tag),
  );
  let timer = null;
  const showFrame = () => {
    const index = slider.valueAsNumber;
    output.textContent = frames[index].caption;
    drawFrame(canvas.getContext("2d"), frames[index], palette, () => index === slider.valueAsNumber);
  };
  const advanceFrame = () => {
    slider.value = (slider.valueAsNumber + 1) % frames.length;
    showFrame();
  };
  button.onclick = () => {
    clearInterval(timer);
    timer = timer ? null : setInterval(advanceFrame, periodMs);
    button.textContent = timer ? "Pause" : "Play";
  };
  slider.oninput = showFrame;
  showFrame();
}

// Two clicks on a floor plan give the argument of `movesift count --line`.
for (const plan of document.querySelectorAll(".plan")) {
  const [left, top, scale] = plan.dataset.transform.split(" ").map(Number);
  const [readout, line] = [plan.closest("figure").querySelector("code"), plan.querySelector(".count-line")];
  let vertices = [];
  plan.onclick = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(plan.getScreenCTM().inverse());
    vertices = [...(vertices.length === 1 ? vertices : []), [x, y]];
    line.setAttribute("d", `M${vertices.flat().join(" ")}h0`);
    const coordinates = vertices.flatMap(([column, row]) => [left + column / scale, top - row / scale]);
    readout.textContent = `--line ${coordinates.map((value) => value.toFixed(2)).join(",")}`;
  };
}
