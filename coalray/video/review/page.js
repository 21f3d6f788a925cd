const POLL_MILLISECONDS = 5000;
const NEAR_THE_SCREEN = {rootMargin: "1000px"};
const CLOSE_UP_SCALE = 1.25;  // A close-up's side, as a multiple of its box's longer side.
const MIN_CLOSE_UP_PIXELS = 96;
const DIGIT_KEYS = 9;

const $ = id => document.getElementById(id);
const undoable = [];  // Each item is an alarm's card, and the verdict that it had before.
const unsaved = new Map();  // Why an alarm's last verdict was not saved, by the alarm's name.
let classes = [];
let list = null;  // What is shown for the present filters. A late reply for another list is dropped.
let current = null;  // The card that keys act on.
let saving = Promise.resolve();  // Verdicts are sent one by one, so that they arrive in order.

// The server

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function ask(path, options = {}) {
  const key = sessionStorage.getItem("key");
  // A header holds bytes, and a key may hold any character.
  const bytes = key && String.fromCharCode(...new TextEncoder().encode(key));
  const headers = key ? {Authorization: `Bearer ${bytes}`} : {};
  const reply = await fetch(path, {...options, headers}).catch(() => {
    throw new Refusal(0, "The server does not answer.");
  });
  if (reply.status === 401) {
    $("login").hidden = false;
    throw new Refusal(401, key ? "That key is wrong." : "This page needs its API key.");
  }
  if (!reply.ok) throw new Refusal(reply.status, (await reply.json()).detail);
  return reply;
}

async function askJson(path, options) {
  return (await ask(path, options)).json();
}

// A verdict that was not saved stays on show until its alarm has one, whatever else succeeds.
const problems = {saving: "", reading: ""};

function showProblem(kind, text) {
  problems[kind] = text;
  $("problem").textContent = problems.saving || problems.reading;
  $("problem").hidden = !$("problem").textContent;
}

function showUnsaved() {
  const [first = "", ...others] = unsaved.values();
  showProblem("saving", others.length ? `${first} In all, ${unsaved.size} were not saved.` : first);
}

async function read(work) {
  try {
    await work();
    showProblem("reading", "");
  } catch (error) {
    showProblem("reading", error.message);
  }
}

// The list

function element(name, text) {
  return Object.assign(document.createElement(name), {textContent: text});
}

function offer(select, all, options) {
  const chosen = select.value;
  select.replaceChildren(new Option(all, ""), ...options);
  select.value = options.some(option => option.value === chosen) ? chosen : "";
}

async function loadChoices() {
  const choices = await askJson("choices");
  offer($("camera"), "All cameras", choices.cameras.map(name => new Option(name, name)));
  const shifts = choices.shifts.map(s => new Option(s.title, `since=${s.since}&until=${s.until}`));
  offer($("shift"), "All shifts", shifts);
  classes = choices.classes;
  $("filters").hidden = false;
  $("login").hidden = true;
}

async function loadList() {
  const query = new URLSearchParams($("shift").value);
  query.set("camera", $("camera").value);
  query.set("state", $("state").value);
  list = {query, cards: [], hasMore: true, loading: null, total: null};
  current = null;
  pictureObserver.disconnect();
  for (const card of $("alarms").querySelectorAll("article")) dropPicture(card);
  $("alarms").replaceChildren();
  $("end").textContent = "";
  scrollTo(0, 0);
  await loadCounts();
  await loadOlder();
}

async function reload() {
  await loadChoices();
  await loadList();
}

function loadOlder() {
  const asked = list;
  if (!asked?.hasMore) return null;
  asked.loading ??= append(asked).finally(() => { asked.loading = null; });
  return asked.loading;
}

async function append(asked) {
  const before = asked.cards.at(-1)?.alarm.name ?? "";
  const reply = await askJson(`alarms?${asked.query}&before=${before}`);
  if (asked !== list) return;
  for (const alarm of reply.alarms) {
    if (alarm.shift !== list.cards.at(-1)?.alarm.shift) $("alarms").append(element("h2", alarm.shift));
    const card = makeCard(alarm);
    list.cards.push(card);
    $("alarms").append(card);
    pictureObserver.observe(card);
  }
  list.hasMore = reply.has_more;
  const ending = list.cards.length ? "There are no older alarms." : "There are no such alarms.";
  $("end").textContent = list.hasMore ? "Loading older alarms" : ending;
  if (!current && list.cards.length) select(list.cards[0]);
  // Observing anew reports the end again if it is still near, as on a large screen.
  endObserver.disconnect();
  endObserver.observe($("end"));
}

async function loadCounts() {
  const asked = list;
  const counts = await askJson(`counts?${asked.query}`);
  if (asked !== list) return;
  const text = state => counts[state].toLocaleString("en");
  $("counts").textContent =
    `${text("unjudged")} to judge, ${text("right")} right, ${text("false")} false, ` +
    `${text("other")} of another class`;
  // New alarms wait behind a button, or they would move the list under the operator's finger.
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  list.total ??= total;
  const added = total - list.total;
  $("new").textContent = `Show ${added.toLocaleString("en")} new`;
  $("new").hidden = added <= 0;
}

async function poll() {
  if (!list) return reload();
  await loadCounts();
  if (list.cards.length) return null;
  return $("new").hidden ? loadOlder() : reload();
}

// Cards

function makeCard(alarm) {
  const card = $("card").content.firstElementChild.cloneNode(true);
  card.alarm = alarm;
  card.querySelector("h3").textContent = `${alarm.label} ${alarm.confidence.toFixed(2)}`;
  card.querySelector(".level").textContent = alarm.level;
  card.querySelector(".level").classList.add(alarm.level);
  const details = [alarm.clock, alarm.camera];
  if (alarm.into_recording !== null) details.push(`${alarm.into_recording.toFixed(1)} s into it`);
  if (alarm.size_mm !== null) details.push(`${alarm.size_mm} mm`);
  card.querySelector(".details").textContent = details.join(" · ");
  card.querySelector(".right").onclick = () => judge(card, {state: "right"});
  card.querySelector(".false").onclick = () => judge(card, {state: "false"});
  card.querySelector(".withdraw").onclick = () => judge(card, {state: "unjudged"});
  card.querySelector(".pictures").onclick = () => { select(card); enlarge(card); };
  card.querySelector(".caption").onpointerdown = () => select(card);
  offerClasses(card);
  return card;
}

function offerClasses(card) {
  const buttons = [];
  classes.forEach((label, index) => {
    if (label === card.alarm.label) return;
    const button = element("button", label);
    if (index < DIGIT_KEYS) button.append(" ", element("kbd", index + 1));
    button.value = label;
    button.onclick = () => judge(card, {state: "other", label});
    buttons.push(button);
  });
  const another = element("button", "New class ");
  another.append(element("kbd", "N"));
  another.onclick = () => nameClass(card);
  card.querySelector(".classes").replaceChildren(element("span", "It is"), ...buttons, another);
  showVerdict(card);
}

function showVerdict(card) {
  const {state, label} = card.alarm.verdict;
  card.dataset.state = state;
  card.classList.toggle("unsaved", unsaved.has(card.alarm.name));
  card.querySelector(".right").setAttribute("aria-pressed", state === "right");
  card.querySelector(".false").setAttribute("aria-pressed", state === "false");
  for (const button of card.querySelectorAll(".classes [value]")) {
    button.setAttribute("aria-pressed", state === "other" && button.value === label);
  }
}

function select(card) {
  current?.removeAttribute("aria-current");
  current = card;
  card.setAttribute("aria-current", "true");
}

function reveal(card) {
  select(card);
  card.focus({preventScroll: true});
  card.scrollIntoView({block: "nearest"});
}

function step(by) {
  const card = list.cards[list.cards.indexOf(current) + by];
  if (card) reveal(card);
}

// Pictures

function shape(name, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const pair of Object.entries(attributes)) node.setAttribute(...pair);
  return node;
}

function rectangle([x0, y0, x1, y1], kind) {
  return shape("rect", {class: kind, x: x0, y: y0, width: x1 - x0, height: y1 - y0});
}

function view(card, kind) {
  const {src, naturalWidth: width, naturalHeight: height} = card.picture;
  const [x0, y0, x1, y1] = card.alarm.box;
  let part = [0, 0, width, height];
  if (kind === "close-up") {
    const wanted = Math.max(MIN_CLOSE_UP_PIXELS, CLOSE_UP_SCALE * Math.max(x1 - x0, y1 - y0));
    const across = Math.min(wanted, width), down = Math.min(wanted, height);
    const start = (centre, side, most) => Math.max(0, Math.min(centre - side / 2, most - side));
    part = [start((x0 + x1) / 2, across, width), start((y0 + y1) / 2, down, height), across, down];
  }
  const svg = shape("svg", {class: kind, viewBox: part.join(" ")});
  svg.append(
    shape("image", {href: src, width, height}),
    ...card.otherBoxes.map(box => rectangle(box, "other")),
    rectangle(card.alarm.box, "shadow"),
    rectangle(card.alarm.box, "alarm"),
  );
  return svg;
}

async function loadPicture(card) {
  const holder = card.querySelector(".pictures"), picture = new Image();
  card.picture = picture;
  try {
    const jpeg = await (await ask(`alarms/${card.alarm.name}/frame`)).blob();
    card.otherBoxes ??= await askJson(`alarms/${card.alarm.name}/boxes`);
    if (card.picture !== picture) return;
    await new Promise((resolve, reject) => {
      picture.onload = resolve;
      picture.onerror = () => reject(new Error("This alarm's picture is damaged."));
      picture.src = URL.createObjectURL(jpeg);
    });
    if (card.picture !== picture) return;
    holder.replaceChildren(view(card, "whole"), view(card, "close-up"));
    holder.disabled = false;
  } catch (error) {
    if (card.picture !== picture) return;
    holder.textContent = error.message;
    holder.disabled = true;
  }
}

// Only the pictures near the screen are held, or a long review would exhaust a tablet's memory.
function dropPicture(card) {
  if (card.picture) URL.revokeObjectURL(card.picture.src);
  card.picture = null;
  card.querySelector(".pictures").replaceChildren();
}

function enlarge(card) {
  if (!card.picture?.naturalWidth) return;
  $("enlarged").replaceChildren(view(card, "whole"));
  $("enlarged").showModal();
}

// Verdicts

// After a change of filters, an alarm that is being saved or undone has another card.
function cardsOfSameAlarm(card) {
  return [card, ...list.cards.filter(other => other.alarm.name === card.alarm.name)];
}

async function save(card, verdict) {
  const options = {method: "PUT", body: JSON.stringify(verdict)};
  card.setAttribute("aria-busy", "true");
  try {
    const stored = await askJson(`alarms/${card.alarm.name}/verdict`, options);
    unsaved.delete(card.alarm.name);
    for (const same of cardsOfSameAlarm(card)) same.alarm.verdict = stored;
    if (stored.state === "other" && !classes.includes(stored.label)) {
      classes.push(stored.label);
      list.cards.forEach(offerClasses);
    }
    read(loadCounts);
    return true;
  } catch (error) {
    // The selection stays, because the operator's next key is meant for the alarm that has it.
    const alarm = `${card.alarm.label} at ${card.alarm.clock}`;
    unsaved.set(card.alarm.name, `The verdict on ${alarm} was not saved. ${error.message}`);
    return false;
  } finally {
    card.removeAttribute("aria-busy");
    cardsOfSameAlarm(card).forEach(showVerdict);
    showUnsaved();
  }
}

function judge(card, verdict) {
  select(card);
  saving = saving.then(async () => {
    const before = card.alarm.verdict;
    if (!await save(card, verdict)) return;
    const after = card.alarm.verdict;
    if (after.state !== before.state || after.label !== before.label) undoable.push({card, before});
    $("undo").disabled = !undoable.length;
  });
}

function nameClass(card) {
  const label = prompt("What is in the box? Name its class.");
  if (label) judge(card, {state: "other", label});
}

function undo() {
  saving = saving.then(async () => {
    if (!undoable.length) return;
    const {card, before} = undoable.at(-1);
    if (!await save(card, before)) return;
    undoable.pop();
    $("undo").disabled = !undoable.length;
    const shown = list.cards.find(other => other.alarm.name === card.alarm.name);
    if (shown) reveal(shown);
  });
}

// Keys

function isInView(card) {
  const {top, bottom} = card.querySelector(".pictures").getBoundingClientRect();
  const middle = (top + bottom) / 2;
  return middle > 0 && middle < document.querySelector("footer").getBoundingClientRect().top;
}

function onKey(event) {
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  if (isShortcut || event.target.matches("input, select") || !current) return;
  // On a keyboard with no Latin letters, a key counts by its place.
  const isLatin = /^[ -~]+$/.test(event.key);
  const key = (isLatin ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
  const wasEnlarged = $("enlarged").open;
  const judgeAndGoOn = verdict => {
    judge(current, verdict);
    step(1);
  };
  const label = /^[1-9]$/.test(key) && classes[key - 1];
  const moves = {arrowright: 1, j: 1, arrowleft: -1, k: -1};
  const actions = {
    r: () => judgeAndGoOn({state: "right"}),
    f: () => judgeAndGoOn({state: "false"}),
    n: () => nameClass(current),
    e: () => wasEnlarged || enlarge(current),
    u: undo,
  };
  const action = label ? () => judgeAndGoOn({state: "other", label}) : actions[key];
  if (!action && !moves[key]) return;
  event.preventDefault();
  $("enlarged").close();
  // No key may judge an alarm that nobody sees, whether after scrolling or by being held down.
  if (action !== undo && !isInView(current)) reveal(list.cards.find(isInView) ?? current);
  else if (moves[key]) step(moves[key]);
  else if (!event.repeat) action();
}

const pictureObserver = new IntersectionObserver(changes => {
  for (const {target, isIntersecting} of changes) (isIntersecting ? loadPicture : dropPicture)(target);
}, NEAR_THE_SCREEN);
const endObserver = new IntersectionObserver(changes => {
  if (changes.at(-1).isIntersecting) read(loadOlder);
}, NEAR_THE_SCREEN);

$("filters").onchange = event => {
  event.target.blur();  // The next key is for an alarm, and must not choose another option.
  read(loadList);
};
$("login").onsubmit = event => {
  event.preventDefault();
  sessionStorage.setItem("key", $("key").value.trim());
  $("key").blur();
  read(reload);
};
$("new").onclick = () => read(reload);
$("undo").onclick = undo;
$("enlarged").onclick = () => $("enlarged").close();
document.onkeydown = onKey;
setInterval(() => {
  if (!document.hidden && $("login").hidden) read(poll);
}, POLL_MILLISECONDS);
read(reload);
