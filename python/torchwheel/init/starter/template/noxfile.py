from torchwheel.nox import register_sessions

register_sessions()  # build-cpu, build-cu130 and release
