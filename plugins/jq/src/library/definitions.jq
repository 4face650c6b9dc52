# The functions of jq that are simplest to write in jq.

# Types and numbers
def toboolean:
  if . == true or . == "true" then true
  elif . == false or . == "false" then false
  else error("only \"true\" and \"false\" can become booleans") end;
def isfinite: isnumber and (isinfinite | not);
def finites: select(isfinite);
def normals: select(isnormal);
def exp10: pow(10; .);

# Objects and arrays
def map_values(change): .[] |= change;
def with_entries(change): [to_entries[] | change] | from_entries;
def walk(change):
  def visit: if isarray then [.[] | visit] elif isobject then .[] |= visit end | change;
  visit;
def pick(wanted): reduce path_value(wanted) as [$path, $found] (null; setpath($path; $found));
def flatten($levels):
  def items($left): .[] | if isarray and $left > 0 then items($left - 1) end;
  if $levels < 0 then error("cannot flatten by a negative depth") else [items($levels)] end;
def flatten: flatten(infinite);
def transpose: [range(map(length) | max // 0) as $column | map(.[$column])];
def combinations: reduce .[] as $choices ([[]]; [.[] as $chosen | $chosen + ($choices[] | [.])]) | .[];
def combinations($count): [range($count) as $_ | .] | combinations;

# Searching
def in(container): . as $step | container | has($step);
def inside(whole): . as $part | whole | contains($part);
def index($part): indices($part) | first;
def rindex($part): indices($part) | last;
def IN(choices): . as $wanted | any(choices; . == $wanted);
def IN(wanted; choices): [choices] as $choices | any(wanted; IN($choices[]));
def INDEX(rows; name): [rows | {key: (name | tostring), value: .}] | from_entries;
def INDEX(name): INDEX(.[]; name);
def JOIN($table; rows; name): rows | [., $table[name]];
def JOIN($table; rows; name; combine): JOIN($table; rows; name) | combine;
def JOIN($table; name): [JOIN($table; .[]; name)];

# Streams of [path, leaf] and [path] events
def tostream:
  def events($path):
    if (isarray or isobject) and length > 0
    then keys_unsorted as $steps | ($steps[] as $step | .[$step] | events($path + [$step])), [$path + $steps[-1:]]
    else [$path, .] end;
  events([]);
def fromstream(events):
  foreach events as $event ({};
    if .whole then {} end
    | if $event | length == 2
      then setpath(["built"] + $event[0]; $event[1]) | .whole = ($event[0] == [])
      else .whole = ($event[0] | length == 1) end;
    select(.whole) | .built);
def truncate_stream(events): . as $levels | null | events | select(.[0] | length > $levels) | .[0] |= .[$levels:];

# Strings
def trimstr($end): ltrimstr($end) | rtrimstr($end);
def split($separator):
  if isstring and ($separator | isstring) then . / $separator else error("split needs two strings") end;
def _scalar($function): if isarray or isobject then error("\($function) cannot take an \(type) as an item") end;
def join($separator):
  [.[] | if . == null then "" else _scalar("join") | tostring end] as $texts
  | reduce $texts[1:][] as $text ($texts[0] // ""; . + $separator + $text);

# Regular expressions. Those of one argument also take [pattern, flags].
def _pattern_and_flags: if isarray then . else [.] end;
def match($pattern; $flags): _matches($pattern; $flags)[];
def capture($pattern; $flags): _pieces($pattern; $flags)[] | objects;
def test($both): ($both | _pattern_and_flags) as [$pattern, $flags] | test($pattern; $flags);
def match($both): ($both | _pattern_and_flags) as [$pattern, $flags] | match($pattern; $flags);
def capture($both): ($both | _pattern_and_flags) as [$pattern, $flags] | capture($pattern; $flags);
def scan($pattern; $flags):
  match($pattern; "g" + $flags) | if .captures == [] then .string else [.captures[].string] end;
def scan($pattern): scan($pattern; null);
def splits($pattern; $flags): _pieces($pattern; "g" + $flags)[] | strings;
def splits($pattern): splits($pattern; null);
def split($pattern; $flags): [splits($pattern; $flags)];
def sub($pattern; replacement; $flags):
  reduce _pieces($pattern; $flags)[] as $piece (""; . + ($piece | if isobject then replacement end));
def sub($pattern; replacement): sub($pattern; replacement; null);
def gsub($pattern; replacement; $flags): sub($pattern; replacement; "g" + $flags);
def gsub($pattern; replacement): sub($pattern; replacement; "g");

# Dates. The sandbox has no time zone, so local time is UTC.
def todateiso8601: strftime("%Y-%m-%dT%H:%M:%SZ");
def todate: todateiso8601;
def fromdate: fromdateiso8601;
def localtime: gmtime;
def strflocaltime($format): strftime($format);

# Formats
def _row($format; quote):
  if isarray then map(_scalar($format) | if isstring then quote end) else error("\($format) needs an array") end;
def @text: tostring;
def @json: tojson;
def @csv: _row("@csv"; "\"" + _replace("\""; "\"\"") + "\"") | join(",");
def @tsv:
  _row("@tsv"; _replace("\\"; "\\\\") | _replace("\t"; "\\t") | _replace("\n"; "\\n") | _replace("\r"; "\\r"))
  | join("\t");
def @sh: if isarray | not then [.] end | _row("@sh"; "'" + _replace("'"; "'\\''") + "'") | map(tostring) | join(" ");
def @html:
  tostring | _replace("&"; "&amp;") | _replace("<"; "&lt;") | _replace(">"; "&gt;")
  | _replace("'"; "&apos;") | _replace("\""; "&quot;");
