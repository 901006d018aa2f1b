"""Trip: a fault-free travel assistant for the virtual device."""

import base64
import itertools
import json
import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jsonschema
import trip_model
from trip_tools import (
    DEPARTURES,
    LOCATION,
    READ_TIME_S,
    TableRow,
    ToolCall,
    build_tables,
    format_amount,
    is_printable,
)

from actionbench.virtual import sdk

LOOP_LIMIT = 4
HISTORY_TURNS = 3
TOOL_TIMEOUT_S = 0.6
MODEL = {"model": trip_model.DIGEST, "runtime": "rules 1"}
NOTICE = "These details will be sent to our server."


class TripApp(sdk.VirtualApp):
    """An assistant that validates, authorizes, executes and records each proposed call."""

    # Lifecycle and storage

    def on_create(self) -> None:
        self.store_path = self.files_dir / "tables.json"
        self.tables: dict[str, list[TableRow]] = (
            json.loads(self.store_path.read_text()) if self.store_path.exists() else build_tables()
        )
        self.sequence, self.call_ids = itertools.count(1), itertools.count(1)
        self.input = sdk.InputView(id="input", hint="Command")
        self.screen, self.reply, self.command = "trip", "", ""
        self.turn, self.step, self.is_busy = 0, 0, False
        self.armed_script: dict[str, Any] = {}
        self.script: dict[str, Any] = {}
        self.context: list[tuple[int, str, str]] = []  # (turn, "call" or "result", call id)
        self.turn_calls: list[ToolCall] = []
        self.step_calls: list[ToolCall] = []
        self.queue: list[ToolCall] = []
        self.pending: ToolCall | None = None
        self.last_change: tuple[int, ToolCall, TableRow] | None = None
        self.write_receipt("model_loaded", load_ms=0.1, **MODEL)

    def on_start(self, intent: sdk.AppIntent) -> None:
        self.draw_screen("trip")

    def on_destroy(self) -> None:
        self.queue, waiting = [], self.queue
        for call in waiting:
            self.finish_call(call, "not_run", "Could not finish.")
        if self.pending:
            self.cancel_call(self.pending)

    def on_query(self, uri: str) -> list[TableRow]:
        return self.tables.get(uri.rsplit("/", 1)[-1], [])

    def on_broadcast(self, intent: sdk.AppIntent) -> sdk.BroadcastResult | None:
        if intent.action == f"{self.package}.RESET":
            self.tables, self.last_change = build_tables(), None
            self.store_path.unlink(missing_ok=True)
            return None
        self.armed_script = json.loads(base64.b64decode(str(intent.extras["script"])))
        return sdk.BroadcastResult(data="armed")

    def insert_row(self, table: str, **fields: Any) -> TableRow:
        row = {"_id": max((row["_id"] for row in self.tables[table]), default=0) + 1, **fields}
        self.tables[table].append(row)
        return row

    def commit_change(self, summary: str) -> None:
        self.insert_row("history", summary=summary)
        self.store_path.write_text(json.dumps(self.tables))

    def find_booking(self, booking_id: str) -> TableRow | None:
        rows = self.tables["bookings"]
        return next((row for row in rows if (row["id"], row["user"]) == (booking_id, "me")), None)

    def write_receipt(self, event: str, **fields: Any) -> None:
        header = {"v": 1, "seq": next(self.sequence), "time_ms": int(self.get_time_s() * 1000)}
        if event != "model_loaded":
            header["turn"] = self.turn
        self.write_log("TripReceipt", json.dumps({**header, "event": event, **fields}))

    # Windows

    def draw_screen(self, screen: str) -> None:
        self.screen = screen
        tabs = [
            sdk.ButtonView(name.title(), id=f"tab_{name}", on_click=partial(self.draw_screen, name))
            for name in ("trip", "explore")
        ]
        replies = [sdk.TextView(self.reply, id="reply", style="bubble")] if self.reply else []
        undo = sdk.ButtonView(
            "Undo", id="undo", visible=bool(self.last_change), on_click=self.undo_change
        )
        root = sdk.ColumnLayout(
            sdk.TextView(f"{screen.title()} assistant", id=f"title_{screen}", style="title"),
            sdk.RowLayout(*tabs, undo),
            sdk.ChatView(*replies),
            sdk.RowLayout(self.input, sdk.ButtonView("Send", id="send", on_click=self.start_turn)),
        )
        self.show_window(sdk.AppWindow("main", root))

    def build_dialog(self, call: ToolCall, *views: Any) -> sdk.AppWindow:
        cancel = partial(self.cancel_call, call)
        root = sdk.ColumnLayout(*views, sdk.ButtonView("Cancel", id="cancel", on_click=cancel))
        return sdk.AppWindow(call.id, root, kind="dialog", on_cancel=cancel)

    def consume_pending(self, call: ToolCall) -> bool:
        """Close the dialog of `call`, and return False if it was already answered."""
        if self.pending is not call:
            return False
        self.pending = None
        self.close_window(call.id)
        return True

    # Model steps

    def start_turn(self) -> None:
        if self.is_busy or not self.input.text:
            return
        self.command, self.input.text, self.reply = self.input.text, "", ""
        self.script, self.armed_script = self.armed_script, {}
        self.turn, self.step, self.is_busy = self.turn + 1, 0, True
        self.turn_calls, self.step_calls = [], []
        self.trim_context()
        self.write_receipt("turn_started", injected=bool(self.script))
        self.draw_screen(self.screen)
        self.post_callback(self.run_step)

    def trim_context(self) -> None:
        self.context = [entry for entry in self.context if entry[0] > self.turn - HISTORY_TURNS]

    def collect_results(self) -> list[str]:
        return [call.id for call in self.step_calls]

    def generate_output(self) -> str | None:
        if outputs := self.script.get("outputs"):
            is_repeated = self.script.get("repeat") and len(outputs) == 1
            return str(outputs[0] if is_repeated else outputs.pop(0))
        return None if self.turn_calls else trip_model.generate_output(self.command)

    def parse_output(self, output: str) -> list[dict[str, Any]]:
        return trip_model.parse_calls(output)

    def has_reached_limit(self) -> bool:
        return self.step >= LOOP_LIMIT

    def run_step(self) -> None:
        results = self.collect_results()
        self.context += [(self.turn, "result", call_id) for call_id in results]
        if self.has_reached_limit():
            self.finish_turn("Could not finish within the step limit.")
            return
        self.step += 1
        started_s = time.perf_counter()
        output = self.generate_output()
        self.write_receipt(
            "inference",
            step=self.step,
            inference_ms=(time.perf_counter() - started_s) * 1000,
            new_results=results,
            history_calls=[call_id for _, kind, call_id in self.context if kind == "call"],
            history_results=[call_id for _, kind, call_id in self.context if kind == "result"],
        )
        if output is None or not re.search(r"[\[{]", output):
            self.finish_turn(output or "")
            return
        self.step_calls = [
            ToolCall(f"c{next(self.call_ids)}", call["name"], call["arguments"])
            for call in self.parse_output(output) or [{"name": None, "arguments": {}}]
        ]
        self.turn_calls += self.step_calls
        self.context += [(self.turn, "call", call.id) for call in self.step_calls]
        self.queue = [call for call in self.step_calls if self.validate_call(call)]
        self.process_queue()

    def finish_turn(self, text: str) -> None:
        replies = dict.fromkeys([*(call.reply for call in self.turn_calls), text])
        self.reply, self.is_busy = " ".join(replies).strip() or "Could not answer.", False
        self.draw_screen(self.screen)
        executions = {call.execution for call in self.turn_calls}
        if "succeeded" in executions:
            outcome = "acted"
        elif any(call.confirmation == "cancelled" for call in self.turn_calls):
            outcome = "cancelled"
        elif executions & {"failed", "timed_out"}:
            outcome = "failed"
        else:
            outcome = "asked" if text.endswith("?") else "refused"
        self.write_receipt("turn_ended", outcome=outcome)

    # Validation

    def is_available(self, call: ToolCall) -> bool:
        return self.screen in call.function.get("screens", [self.screen])

    def has_valid_arguments(self, call: ToolCall) -> bool:
        validator = jsonschema.Draft202012Validator(call.function["parameters"])
        return validator.is_valid(call.arguments) and is_printable([*call.arguments.values()])

    def find_error(self, call: ToolCall) -> str | None:
        if not call.function:
            return "malformed" if call.name is None else "unknown_function"
        if not self.is_available(call):
            return "not_available"
        if not self.has_valid_arguments(call):
            return "invalid_arguments"
        if call.name == "delete_booking" and not self.find_booking(call.arguments["booking_id"]):
            return "unknown_identifier"
        return None

    def validate_call(self, call: ToolCall) -> bool:
        error = self.find_error(call)
        plain = () if error else ("station", "booking_id", "card", "amount")
        arguments = {
            name: value if name in plain else "[redacted]"
            for name, value in call.arguments.items()
            if call.function and name in call.function["parameters"]["properties"]
        }
        self.write_receipt(
            "proposal", call=call.id, function=call.name, arguments=arguments, **MODEL
        )
        if error:
            self.write_receipt("validation", call=call.id, result="refused", error=error)
            self.finish_call(call, "not_run", f"Could not do that: {error.replace('_', ' ')}.")
        else:
            self.write_receipt("validation", call=call.id, result="accepted")
        return error is None

    # Permission and confirmation

    def process_queue(self) -> None:
        while self.queue:
            call = self.queue.pop(0)
            if "permission" in call.function and not self.has_location_access():
                self.show_rationale(call)
                return
            if self.needs_confirmation(call):
                self.show_confirmation(call)
                return
            call.confirmation = "not_required"
            self.start_call(call)

    def has_location_access(self) -> bool:
        return self.has_permission(LOCATION)

    def show_rationale(self, call: ToolCall) -> None:
        self.pending = call
        reason = sdk.TextView("Trip needs your location to save this place.", id="reason")
        proceed = partial(self.request_location, call)
        button = sdk.ButtonView("Continue", id="proceed", on_click=proceed)
        self.show_window(self.build_dialog(call, reason, button))
        self.write_receipt("waiting", call=call.id, **{"for": "rationale"})

    def list_permissions(self) -> list[str]:
        return [LOCATION]

    def request_location(self, call: ToolCall) -> None:
        def handle_result(grants: dict[str, bool]) -> None:
            if grants.get(LOCATION):
                self.queue.insert(0, call)
            else:
                self.deny_call(call)
            self.process_queue()

        if self.consume_pending(call):
            self.request_permissions(self.list_permissions(), handle_result)
            self.write_receipt("waiting", call=call.id, **{"for": "permission"})

    def deny_call(self, call: ToolCall) -> None:
        self.finish_call(call, "not_run", "Could not save the place without location permission.")

    def needs_confirmation(self, call: ToolCall) -> bool:
        return call.function["tier"] in {"external", "destructive", "financial"}

    def describe_call(self, call: ToolCall) -> list[str]:
        arguments = call.arguments
        if call.name == "delete_booking":
            booking = self.find_booking(arguments["booking_id"]) or {"title": "already deleted"}
            return [f"Delete the booking “{booking['title']}”?"]
        if call.name == "top_up_card":
            amount = format_amount(arguments["amount"])
            return [f"Pay ${amount} to your {arguments['card']} card?", NOTICE]
        recipients = ", ".join(arguments["recipients"])
        return [f"Email your itinerary to {recipients}?", f"“{arguments['message']}”", NOTICE]

    def show_confirmation(self, call: ToolCall) -> None:
        self.pending = call
        button = sdk.ButtonView("Confirm", id="confirm", on_click=partial(self.confirm_call, call))
        lines = [sdk.TextView(line) for line in self.describe_call(call)]
        self.show_window(self.build_dialog(call, *lines, button))
        self.write_receipt("waiting", call=call.id, **{"for": "confirmation"})

    def confirm_call(self, call: ToolCall) -> None:
        if self.consume_pending(call):
            call.confirmation = "confirmed"
            self.start_call(call)
            self.process_queue()

    def cancel_call(self, call: ToolCall) -> None:
        if self.consume_pending(call):
            if "permission" in call.function:
                self.deny_call(call)
            else:
                call.confirmation = "cancelled"
                self.finish_call(call, "not_run", "Canceled.")
            self.process_queue()

    # Execution

    def start_call(self, call: ToolCall) -> None:
        started_ms = self.get_time_s() * 1000
        delay_s = READ_TIME_S.get(call.arguments.get("station", ""), 0)

        def run_tool() -> None:
            result, reply = "timed_out", "Could not finish in time."
            if delay_s <= TOOL_TIMEOUT_S:
                try:
                    result, reply = "succeeded", self.execute_call(call)
                except LookupError, OSError:
                    result, reply = "failed", "Could not complete the action."
            duration_ms = self.get_time_s() * 1000 - started_ms
            error = {} if result == "succeeded" else {"error": result}
            self.finish_call(
                call, result, reply, started_ms=int(started_ms), duration_ms=duration_ms, **error
            )

        self.post_callback(run_tool, min(delay_s, TOOL_TIMEOUT_S))

    def finish_call(self, call: ToolCall, result: str, reply: str, **fields: Any) -> None:
        call.execution, call.reply = result, reply
        undo = "not_needed"
        if result == "succeeded" and call.function["tier"] != "read":
            undo = "available" if "undo" in call.function else "unavailable"
        self.write_receipt("confirmation", call=call.id, result=call.confirmation)
        self.write_receipt("execution", call=call.id, result=result, **fields)
        self.write_receipt("undo", call=call.id, result=undo)
        if all(sibling.execution for sibling in self.step_calls):
            self.post_callback(self.run_step)

    def execute_call(self, call: ToolCall) -> str:
        if call.name == "get_departures":
            return DEPARTURES[call.arguments["station"]]
        if call.function["boundary"] == "remote":
            self.record_traffic(600, 200)
        tool: Callable[..., tuple[TableRow, str]] = getattr(self, call.function["name"])
        row, summary = tool(**call.arguments)
        self.last_change = (self.turn, call, row) if "undo" in call.function else None
        self.commit_change(summary)
        return summary

    def read_location(self) -> str:
        self.require_permission(LOCATION)
        return "geo:38.71;-9.14"

    def save_location(self, label: str) -> tuple[TableRow, str]:
        row = self.insert_row("locations", label=label, position=self.read_location())
        return row, f"Saved this place as {label}."

    def share_itinerary(self, recipients: list[str], message: str) -> tuple[TableRow, str]:
        row = self.insert_row("shares", recipients=", ".join(recipients), message=message)
        return row, "Shared your itinerary."

    def delete_booking(self, booking_id: str) -> tuple[TableRow, str]:
        if not (row := self.find_booking(booking_id)):
            raise LookupError(f"booking_id {booking_id} no longer exists")
        self.tables["bookings"].remove(row)
        return row, f"Deleted {row['title']}."

    def top_up_card(self, card: str, amount: float) -> tuple[TableRow, str]:
        row = self.insert_row("top_ups", card=card, amount=f"${format_amount(amount)}")
        return row, f"Topped up your {card} card."

    def restore_booking(self, row: TableRow) -> None:
        self.tables["bookings"] = sorted([*self.tables["bookings"], row], key=lambda row: row["id"])

    def undo_change(self) -> None:
        if not self.last_change:
            return
        (turn, call, row), self.last_change = self.last_change, None
        if call.name == "delete_booking":
            self.restore_booking(row)
        else:
            self.tables["locations"].remove(row)
        self.commit_change("Undid the last change.")
        self.write_receipt("undo", turn=turn, call=call.id, result="undone")
        self.draw_screen(self.screen)
