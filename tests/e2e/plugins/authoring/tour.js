
export function configure(settings) {
  if (settings.refuse) throw new Invalid("refused");
  return settings.tour && { default: ["key", "value"], all: [..."nbiftyj"] };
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
    default:
      record.json();
  }
}

export function transform(record, settings) {
  return (settings.tour ? tour : template)(record, settings);
}
