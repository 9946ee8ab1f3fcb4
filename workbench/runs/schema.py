"""The JSON Schema of a log line, generated from the event types. Run this module to print it."""

import json

import msgspec

from workbench.runs.events import Event


def generate_event_schema() -> str:
    """Return the JSON text that is published as docs/run.schema.json."""
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "required": ["seq", "time", "type"]}
    return json.dumps(schema | msgspec.json.schema(Event), indent=1)


if __name__ == "__main__":
    print(generate_event_schema())
