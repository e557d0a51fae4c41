/* The page without its data, as a string. */
	.section .rodata
	.globl page_html
page_html:
	.incbin "utils/page/page.html"
	.byte 0

	.section .note.GNU-stack, "", %progbits
