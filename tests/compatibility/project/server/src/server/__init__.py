import demo

answer = demo.library.answer()
