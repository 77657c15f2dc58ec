"""`deixis serve`: the built-in server, and the launcher of the stock one."""
