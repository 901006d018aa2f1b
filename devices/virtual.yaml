# Virtual devices, which `actionbench demo` also uses. They run only apps written for them, such as
# the reference assistant, and their metrics are labeled virtual.
virtual:
  personalities: [pixel14, samsung15, android9] # repeat a name for a second device of that model
  link_delay_ms: 0
