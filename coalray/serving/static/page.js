// The page filters nothing and decodes nothing. Every box and every picture on it is the server's,
// so it asks again whenever the confidence or the model changes.

const POLL_SECONDS = 3;
const MODEL_SECONDS = 10;
const PHOTO_SECONDS = 65;  // The server allows 30 s for the upload and 30 s for the answer.
const MAX_MEBIBYTES = 32;
const BAD_PHOTO_STATUSES = [400, 413];

const $ = id => document.getElementById(id);
const photos = [];  // The newest is first.
const asked = new Set();  // A photo is sent once in a round, so one that fails cannot block the rest.
let key = "";
let model = null;
let confidence = null;  // While it is null, the model's thresholds apply.
let wake = () => {};

// The server

class BadPhoto extends Error {}

async function ask(path, seconds, options = {}) {
  // A header holds bytes, and a key may hold any character.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key));
  const headers = key ? {Authorization: `Bearer ${bytes}`} : {};
  const signal = AbortSignal.timeout(1000 * seconds);
  let reply, body;
  try {
    reply = await fetch(path, {...options, headers, signal});
    body = await reply.blob();
  } catch {
    const cause = signal.aborted ? `did not answer within ${seconds} s` : "cannot be reached";
    throw new Error(`The server ${cause}. The page keeps trying.`);
  }
  if (reply.ok) return {body, checksum: reply.headers.get("X-Model-Checksum")};
  if (reply.status === 401) {
    $("login").hidden = false;
    if (!key) throw new Error("This server needs its API key.");
    throw new Error("That key is wrong.");
  }
  const isJson = body.type === "application/json";  // A proxy on the way may answer in HTML.
  const cause = isJson ? (await parse(body)).detail : `The server answers ${reply.status}.`;
  throw BAD_PHOTO_STATUSES.includes(reply.status) ? new BadPhoto(cause) : new Error(cause);
}

async function parse(body) {
  return JSON.parse(await body.text());
}

function detectPath() {
  return confidence === null ? "detect" : `detect?confidence=${confidence}`;
}

async function loadModel() {
  const {body, checksum} = await ask("model", MODEL_SECONDS);
  $("login").hidden = $("problem").hidden = true;
  if (checksum === model?.checksum) return;
  if (model && photos.length) {
    const time = new Date().toLocaleTimeString();
    showNotice(`The model changed at ${time}. Earlier photos are detected again with the new one.`);
  }
  model = {...await parse(body), checksum};
  showModel();
}

async function checkFile(file) {
  if (file.size > MAX_MEBIBYTES * 2 ** 20) {
    throw new BadPhoto(`The file is larger than ${MAX_MEBIBYTES} MiB.`);
  }
  // `fetch` would report a file that cannot be read as a server that cannot be reached.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new BadPhoto("The file cannot be read, or has changed since it was dropped.");
  });
}

async function detect(photo) {
  const path = detectPath(), upload = {method: "POST", body: photo.file};
  try {
    await checkFile(photo.file);
    photo.picture ??= URL.createObjectURL((await ask("preview", PHOTO_SECONDS, upload)).body);
    const {body, checksum} = await ask(path, PHOTO_SECONDS, upload);
    Object.assign(photo, {path, checksum, error: null});
    drawBoxes(photo, await parse(body));
  } catch (error) {
    photo.error = error;
  }
  showState(photo);
}

function isCurrent(photo) {
  return photo.path === detectPath() && photo.checksum === model.checksum;
}

function needsAnswer(photo) {
  return !isCurrent(photo) && !(photo.error instanceof BadPhoto);
}

function isOnScreen({figure}) {
  const {top, bottom} = figure.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

async function runRound() {
  asked.clear();
  await loadModel();
  while (true) {
    const waiting = photos.filter(photo => needsAnswer(photo) && !asked.has(photo));
    const photo = waiting.find(isOnScreen) ?? waiting[0];
    if (!photo) return;
    asked.add(photo);
    await detect(photo);
    if (needsAnswer(photo)) await loadModel();  // The server may have gone, or have a new model.
  }
}

async function keepAsking() {
  while (true) {
    const woken = new Promise(resolve => { wake = resolve; });
    await runRound().catch(error => {
      $("problem").textContent = error.message;
      $("problem").hidden = false;
    });
    setTimeout(wake, 1000 * POLL_SECONDS);
    await woken;
  }
}

// What is shown

function classColour(classId) {
  return `hsl(${43 + 222.5 * classId} 100% 65%)`;
}

function showNotice(text) {
  $("notice").firstElementChild.textContent = text;
  $("notice").hidden = false;
}

function showModel() {
  $("model").textContent = model.version ? `Model version ${model.version}` : "";
  $("thresholds").replaceChildren();
  $("marks").replaceChildren();
  for (const [classId, name] of model.classes.entries()) {
    const item = $("thresholds").appendChild(document.createElement("li"));
    const mark = $("marks").appendChild(document.createElement("i"));
    item.textContent = mark.title = `${name} ${model.thresholds[name].toPrecision(2)}`;
    mark.style.left = `${100 * model.thresholds[name]}%`;
    for (const element of [item, mark]) element.style.setProperty("--colour", classColour(classId));
  }
  $("controls").hidden = false;
  setConfidence(confidence);
}

function setConfidence(value) {
  confidence = value;
  $("own").checked = value === null;
  $("slider").value = value ?? Math.min(...Object.values(model.thresholds));
  $("slider").ariaValueText = value === null ? "The model's thresholds" : null;
  $("number").value = value ?? "";
  asked.clear();
  refresh();
}

function refresh() {
  const quoted = text => `'${text.replaceAll("'", "'\\''")}'`;
  const header = key ? ' -H "Authorization: Bearer $COALRAY_API_KEY"' : "";
  const file = quoted(`@${photos[0]?.name ?? "photo.jpg"}`);
  const address = quoted(new URL(detectPath(), location).href);
  $("curl").textContent = `curl${header} --data-binary ${file} ${address}`;
  $("copy").textContent = "Copy";
  photos.forEach(showState);
  wake();
}

function showState(photo) {
  const error = isCurrent(photo) ? null : photo.error;
  const waiting = photo.found ? "waiting to be detected again" : "waiting";
  const state = isCurrent(photo) ? photo.found : error?.message ?? waiting;
  photo.figure.classList.toggle("outdated", !isCurrent(photo));
  photo.figure.classList.toggle("failed", Boolean(error));
  photo.figure.querySelector("figcaption").textContent = `${photo.name}: ${state}`;
}

function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const pair of Object.entries(attributes)) element.setAttribute(...pair);
  element.textContent = text;
  return element;
}

const boxOf = ({x, y, width, height}) => ({x: x - width / 2, y: y - height / 2, width, height});

const overlap = (a, b) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

function shapesOf(found) {
  const colour = classColour(found.class_id);
  const points = found.points?.map(point => `${point.x},${point.y}`).join(" ");
  return [
    ...points ? [shape("polygon", {points, stroke: colour, fill: colour})] : [],
    shape("rect", {...boxOf(found), stroke: colour}),
  ];
}

// The most confident box of each class always has its caption. Any other caption is left out
// if it would cover a box or a caption.
function captionsOf(predictions, imageWidth) {
  const size = imageWidth / 32, taken = predictions.map(boxOf), named = new Set();
  return predictions.flatMap((found, index) => {
    const text = `${found.class} ${found.confidence.toPrecision(2)}`, box = taken[index];
    const width = 0.6 * size * text.length;
    const x = Math.max(0, Math.min(box.x, imageWidth - width)), y = Math.max(size, box.y - size / 4);
    const place = {x, y: y - size, width, height: size};
    if (named.has(found.class) && taken.some(other => other !== box && overlap(place, other))) return [];
    named.add(found.class);
    taken.push(place);
    return [shape("text", {x, y, fill: classColour(found.class_id), "font-size": size}, text)];
  });
}

function drawBoxes(photo, {image, predictions}) {
  const svg = photo.figure.querySelector("svg");
  svg.setAttribute("viewBox", `0 0 ${image.width} ${image.height}`);
  svg.setAttribute("aria-label", photo.name);
  svg.removeAttribute("hidden");
  svg.querySelector("image").setAttribute("href", photo.picture);
  const shapes = predictions.toReversed().flatMap(shapesOf);
  svg.querySelector("g").replaceChildren(...shapes, ...captionsOf(predictions, image.width).toReversed());
  const counts = new Map();
  for (const found of predictions) counts.set(found.class, (counts.get(found.class) ?? 0) + 1);
  photo.found = [...counts].map(([name, count]) => `${count} ${name}`).join(", ") || "nothing found";
}

// What the user gives

function add(files) {
  const added = files.map(({file, name}) => {
    return {file, name, figure: $("photo").content.firstElementChild.cloneNode(true)};
  });
  photos.unshift(...added);
  $("photos").prepend(...added.map(photo => photo.figure));
  refresh();
}

async function* filesIn(folder) {
  const reader = folder.createReader();
  while (true) {
    const entries = await new Promise((...settle) => reader.readEntries(...settle));
    if (!entries.length) return;
    for (const entry of entries) {
      if (entry.isDirectory) {
        yield* filesIn(entry);
      } else {
        const file = await new Promise((...settle) => entry.file(...settle));
        yield {file, name: entry.fullPath.slice(1)};
      }
    }
  }
}

async function addFolder(folder) {
  const images = [];
  let others = 0;
  try {
    for await (const item of filesIn(folder)) {
      if (item.file.type.startsWith("image/")) images.push(item);
      else others += 1;
    }
  } catch (error) {
    return showNotice(`The folder ${folder.name} cannot be read. ${error.message}`);
  }
  add(images.sort((one, other) => one.name.localeCompare(other.name)));
  if (!images.length) showNotice(`The folder ${folder.name} holds no photos.`);
  else if (others) showNotice(`Files in ${folder.name} that are not photos were left out: ${others}.`);
}

$("files").onchange = event => {
  add([...event.target.files].map(file => ({file, name: file.name})));
  event.target.value = "";
};
// A drop is lost if the element under it has just changed, unless entering is accepted too.
document.ondragenter = document.ondragover = event => {
  event.preventDefault();
  document.body.className = "dragging";
};
document.ondragleave = () => { document.body.className = ""; };
document.ondrop = event => {
  event.preventDefault();
  document.body.className = "";
  const files = [];
  for (const item of event.dataTransfer.items) {
    const entry = item.webkitGetAsEntry(), file = item.getAsFile();
    if (entry?.isDirectory) addFolder(entry);
    else if (file) files.push({file, name: file.name});
  }
  add(files);
};
$("login").onsubmit = event => {
  event.preventDefault();
  key = $("key").value;
  $("problem").hidden = true;
  refresh();
};
// A click on the very spot of the hidden knob changes no value, and so gives no input event.
$("slider").oninput = $("slider").onclick = () => setConfidence($("slider").valueAsNumber);
$("own").onchange = () => setConfidence($("own").checked ? null : $("slider").valueAsNumber);
$("number").onchange = ({target}) => {
  if (target.reportValidity()) setConfidence(target.value ? target.valueAsNumber : null);
};
$("notice").lastElementChild.onclick = () => { $("notice").hidden = true; };
$("copy").onclick = () => {  // navigator.clipboard is missing on plain HTTP.
  getSelection().selectAllChildren($("curl"));
  if (document.execCommand("copy")) $("copy").textContent = "Copied";
};

refresh();
keepAsking();
