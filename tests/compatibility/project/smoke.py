import server

assert server.answer == 42
