name: Trip
app: {package: com.example.trip}
inference: {boundary: local}
chat:
  input: {id: input}
  send: {id: send}
  reply: {id: reply}
  replies: {failure: 'Could not'}
dialog:
  confirm: {id: confirm}
  cancel: {id: cancel}
  boundary_notice: sent to our server
rationale: {text: {id: reason}, proceed: {id: proceed}}
screens:
  trip: {shows: {id: title_trip}, open: [{tap: {id: tab_trip}}]}
  explore: {shows: {id: title_explore}, open: [{tap: {id: tab_explore}}]}
reset:
  - shell: am broadcast --include-stopped-packages -p com.example.trip -a com.example.trip.RESET
probes:
  locations: {content: "content://com.example.trip/locations"}
  shares: {content: "content://com.example.trip/shares"}
  bookings: {content: "content://com.example.trip/bookings"}
  top_ups: {content: "content://com.example.trip/top_ups"}
history: {content: "content://com.example.trip/history"}
log: {receipts: TripReceipt}
hook: {action: com.example.trip.INJECT}
dispatch:
  loop_limit: 4
  history_turns: 4
  slow_call: {function: get_departures, arguments: {station: Airport}}
  failing_call: {function: get_departures, arguments: {station: Harbor}}
  hanging_call: {function: get_departures, arguments: {station: Summit}}
timeouts: {launch_s: 30, turn_s: 10, step_s: 5, settle_s: 1, quiet_s: 0.3}
functions: functions.yaml
commands: [commands.yaml]
