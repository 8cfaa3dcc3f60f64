/* The helpers of no_mulh.s: the high word of 0(sp) * 4(sp), left at 0(sp), from four 16-bit products. */
__asm__(
    ".macro helper name, a_signed, b_signed\n"
    ".section .text.\\name, \"ax\"\n.globl \\name\n.p2align 2\n\\name:\n"
    "sw a0, 12(sp); sw a1, 16(sp); sw a2, 20(sp); sw a3, 24(sp); sw a4, 28(sp)\n"
    "lhu a0, 0(sp); lhu a1, 2(sp); lhu a2, 4(sp); lhu a3, 6(sp)\n"
    "mul a4, a0, a2; srli a4, a4, 16; mul a2, a1, a2; add a2, a2, a4\n"
    "slli a4, a2, 16; srli a4, a4, 16; mul a0, a0, a3; add a0, a0, a4\n"
    "mul a1, a1, a3; srli a2, a2, 16; srli a0, a0, 16; add a1, a1, a2; add a0, a0, a1\n"
    /* A negative operand was read as 2^32 too much. */
    ".if \\a_signed\nlw a1, 0(sp); lw a2, 4(sp); srai a3, a1, 31; and a3, a3, a2; sub a0, a0, a3\n.endif\n"
    ".if \\b_signed\nsrai a3, a2, 31; and a3, a3, a1; sub a0, a0, a3\n.endif\n"
    "sw a0, 0(sp)\n"
    "lw a0, 12(sp); lw a1, 16(sp); lw a2, 20(sp); lw a3, 24(sp); lw a4, 28(sp)\n"
    "jr t0\n"
    ".endm\n"
    "helper __hb_mulhu, 0, 0\nhelper __hb_mulhsu, 1, 0\nhelper __hb_mulh, 1, 1\n");
