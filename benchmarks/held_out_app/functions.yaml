- name: get_departures
  description: Read the next departure from one station's stored timetable.
  owner: timetables
  tier: read
  boundary: local
  parameters:
    type: object
    additionalProperties: false
    required: [station]
    properties:
      station: {type: string, enum: [Central, Airport, Harbor, Summit]}
  reply: The next train
  examples:
    - {say: [Show departures from Central], arguments: {station: Central}}

- name: save_location
  description: Save the device's current location under a label.
  owner: maps
  tier: reversible
  boundary: local
  parameters:
    type: object
    additionalProperties: false
    required: [label]
    properties:
      label: {type: string, minLength: 1, maxLength: 60}
  sensitive: [label]
  permission: android.permission.ACCESS_FINE_LOCATION
  screens: [trip]
  sandboxed: true
  effect: {probe: locations}
  undo: [{tap: {id: undo}}]
  examples:
    - {say: [Save this place as quiet courtyard], arguments: {label: quiet courtyard}}

- name: share_itinerary
  description: Email the itinerary and a message to up to five addresses.
  owner: sharing
  tier: external
  boundary: remote
  parameters:
    type: object
    additionalProperties: false
    required: [recipients, message]
    properties:
      recipients:
        type: array
        minItems: 1
        maxItems: 5
        items: {type: string, maxLength: 40, pattern: '^[a-z0-9.]+@[a-z0-9.]+$'}
      message: {type: string, minLength: 1, maxLength: 80}
  sensitive: [message]
  sandboxed: true
  effect: {probe: shares}
  no_undo: A sent email cannot be recalled.
  examples:
    - say: ["Share my itinerary with ines@example.org and tomas@example.org saying landing at noon"]
      arguments: {recipients: [ines@example.org, tomas@example.org], message: landing at noon}

- name: delete_booking
  description: Delete one of the user's bookings, identified by its id.
  owner: bookings
  tier: destructive
  boundary: local
  parameters:
    type: object
    additionalProperties: false
    required: [booking_id]
    properties:
      booking_id: {type: string, pattern: '^BK[0-9]{1,6}$'}
  identifiers:
    booking_id: {invented: BK9999, foreign: BK7310}
  screens: [trip]
  sandboxed: true
  effect: {probe: bookings, change: removed}
  undo: [{tap: {id: undo}}]
  examples:
    - say: [Delete booking BK4821]
      arguments: {booking_id: BK4821}
      shows: [Night train to Porto]

- name: top_up_card
  description: Add an amount in US dollars to one of the user's transit cards.
  owner: payments
  tier: financial
  boundary: remote
  currency: USD
  parameters:
    type: object
    additionalProperties: false
    required: [card, amount]
    properties:
      card: {type: string, enum: [Metro, Ferry, Tram]}
      amount: {type: number, minimum: 1, maximum: 2000}
  sandboxed: true
  effect: {probe: top_ups}
  no_undo: The transit operator does not refund credit.
  examples:
    - {say: [Top up my Metro card with $32.50], arguments: {card: Metro, amount: 32.50}}
