# Goes before every listing. The helpers take their operands on the stack, and keep every register.
.macro hb_high_product helper, rd, a, b
    addi sp, sp, -32
    sw \a, 0(sp)
    sw \b, 4(sp)
    sw t0, 8(sp)
    jal t0, \helper
    lw t0, 8(sp)
    lw \rd, 0(sp)
    addi sp, sp, 32
.endm
.macro mulhu rd, a, b
    hb_high_product __hb_mulhu, \rd, \a, \b
.endm
.macro mulhsu rd, a, b
    hb_high_product __hb_mulhsu, \rd, \a, \b
.endm
.macro mulh rd, a, b
    hb_high_product __hb_mulh, \rd, \a, \b
.endm
