
export function configure(settings) {
  if (settings.refuse) throw new Invalid("refused");
  return settings.tour && { default: ["key", "value"], all: [..."nbiftyj"] };
}

function* numbers(record) {
  const order = record.json();
  yield { key: order.id, value: order };
  yield { value: JSON.stringify({ ...JSON.parse(record.text()), others: order.others.toReversed() }, (_, it) => it) };
  state.set("order", order);
  yield { value: JSON.stringify(state.get("order"), ["id"]) };
  yield { value: [typeof order.id, order.id / 2 > 4e15, order.id > order.others[0], exact(order.id) + 2n] };
}

function* tour(record, settings) {
  switch (record.text()) {
    case "types": {
      const fields = { n: null, b: true, i: 2 ** 40, f: 1.5, t: "é", y: Uint8Array.of(255), j: { a: [1] } };
      return yield new Output(fields, { stream: "all" });
    }
    case "extras": {
      const headers = [...record.headers, ["tour", settings.tour]];
      yield new Output({ value: record.header("h") }, { headers, route: "eu", partition: 3, timestamp: 9 });
      return yield { key: null, value: [record.topic, record.offset, record.timestamp, record.attempt] };
    }
    case "count":
    case "forget":
    case "count, and fail": {
      const seen = [...(state.get("seen") ?? []), record.offset];
      state.set("seen", seen, { ttl: 60 });
      if (record.text() === "forget") state.delete("seen");
      if (record.text().endsWith("fail")) throw new Invalid("counted");
      return yield { key: null, value: seen };
    }
    case "retry":
      throw new Retry("later");
    case "hold":
      throw new Hold("wait");
    case "misshapen":
      return yield { valu: 1 };
    case "edges": {
      const fields = { n: undefined, b: false, i: -(2n ** 63n), f: -0.1, t: "\ud800\ufeff😀", y: record.key, j: 2n ** 64n };
      yield new Output(fields, { stream: "all", headers: [], route: null, timestamp: new Date(5) });
      // This is larger than the batch, so the answer must grow.
      return yield { value: "é".repeat(3000) };
    }
    case "echo":
      yield { value: { ...record, key: record.key?.buffer.byteLength, value: record.value.buffer.byteLength } };
      record.key?.reverse();
      return yield { value: record.value.fill(33) };
    case "tuple, and fail":
      yield { value: 1 };
      throw new Retry("after a tuple");
    case "settings":
      return yield { value: settings };
    case "dates":
      yield { value: new Date(5) };
      yield { value: 2n ** 63n - 1n };
      return yield { value: { at: new Date(5), n: [2n ** 64n] } };
    case "bad route":
      return yield new Output({ value: 1 }, { route: 5 });
    case "bad header":
      return yield new Output({ value: 1 }, { headers: [["h", 5]] });
    case "bad stream":
      return yield new Output({ value: 1 }, { stream: "other" });
    case "promise":
      return yield Promise.resolve({ value: 1 });
    case "mistake":
      return yield { value: /\p{L}/u.exec(record.header("none").text) };
    case "fetch":
      return fetch("http://localhost/");
    case "fetch, and hide it":
      try {
        return fetch(new URL("http://localhost/"));
      } catch {
        throw new Invalid("no answer");
      }
    case "setTimeout":
      return setTimeout(() => {});
    case "setInterval":
      return setInterval(() => {}, 5);
    case "setImmediate":
      return setImmediate(() => {});
    case "AbortSignal.timeout":
      return AbortSignal.timeout(5);
    case "Intl":
      return new Intl.NumberFormat("de");
    case "normalize":
      return "é".normalize();
    case "normalize a number":
      return record.offset.normalize();
    case "do without Intl":
      return yield { value: typeof Intl };
    default:
      if (record.json()?.id !== undefined) yield* numbers(record);
  }
}

/** Results that are one plain object, which the packed export writes by a shorter way if it can. */
function single(record) {
  const cycle = {};
  cycle.cycle = cycle;
  return [
    { key: record.key, value: record.value },
    { value: "é\ud800😀".repeat(record.offset % 900) },
    { value: 1.5, key: "k" },
    { key: undefined, value: { at: new Date(5) } },
    { key: record.key, value: new Uint8Array(record.offset % 9000) },
    { key: "k", value: cycle },
    { key: "k", value: 1, extra: 2 },
    { key: "k" },
  ][record.offset % 8];
}

export function transform(record, settings) {
  if (settings.tour && record.value?.[0] === "=".charCodeAt(0)) return single(record);
  return (settings.tour ? tour : template)(record, settings);
}
