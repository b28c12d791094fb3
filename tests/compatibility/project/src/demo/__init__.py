import ctypes

library = ctypes.CDLL(__path__[0] + "/_C.so")
