

def configure(settings):
    if "refuse" in settings:
        raise Invalid("refused")
    return {"default": ["key", "value"], "all": list("nbiftyj")} if "tour" in settings else None


def tour(record, settings):
    match record.text():
        case "types":
            yield Output(dict(zip("nbiftyj", [None, True, 2**40, 1.5, "é", b"\xff", {"a": [1]}])), stream="all")
        case "extras":
            headers = [*record.headers, ("tour", settings["tour"])]
            yield Output({"value": record.header("h")}, headers=headers, route="eu", partition=3, timestamp=9)
            yield {"key": None, "value": [record.topic, record.offset, record.timestamp, record.attempt]}
        case "count" | "forget" | "count, and fail":
            seen = state.get("seen", []) + [record.offset]
            state.set("seen", seen, ttl=60)
            if record.text() == "forget":
                state.delete("seen")
            if record.text().endswith("fail"):
                raise Invalid("counted")
            yield {"key": None, "value": seen}
        case "retry":
            raise Retry("later")
        case "hold":
            raise Hold("wait")
        case "misshapen":
            yield {"valu": 1}
        case _:
            record.json()


def transform(record, settings):
    return (tour if "tour" in settings else template)(record, settings)
