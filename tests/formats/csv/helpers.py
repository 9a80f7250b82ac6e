import etl


def rows(path, **options):
    return [tuple(row.values()) for row in etl.read_csv(path, **options).to_arrow().to_pylist()]


def notes(path, **options):
    return " ".join(etl.read_csv(path, **options).plan().notes)


def reference(text, quote='"', escape=None):
    """Parse a character at a time. A record whose quoting is broken is None."""
    records, fields, field, state, broken = [], [], None, "start", False
    position = 0
    while position < len(text):
        char = text[position]
        position += 1
        if state == "closed" and char not in (quote, ",", "\r", "\n"):
            broken = True
        if char == escape:
            broken |= position == len(text)
            field = (field or "") + text[position : position + 1]
            position += 1
            state = "quoted" if state == "quoted" else "plain"
        elif state == "quoted":
            if char == quote:
                state = "closed"
            else:
                field += char
        elif char == quote and state != "plain":
            field, state = ("" if state == "start" else field + quote), "quoted"
        elif char in ",\r\n":
            fields.append(field)
            field, state = None, "start"
            if char != ",":
                position += char == "\r" and text[position : position + 1] == "\n"
                records.append(None if broken else tuple(fields))
                fields, broken = [], False
        else:
            field, state = (field or "") + char, "plain"
    if fields or field is not None:
        records.append(None if broken or state == "quoted" else (*fields, field))
    return records
