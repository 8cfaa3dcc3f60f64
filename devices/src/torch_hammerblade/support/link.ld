/* Variables live in each tile's scratchpad, below its stack. Code, constants and ".dram" live in DRAM. */
PHDRS { scratchpad PT_LOAD FLAGS(6); code PT_LOAD FLAGS(5); dram PT_LOAD FLAGS(6); }

SECTIONS {
    /* The runtime fills in the first twelve words. They start past 0, which C takes for a null pointer. */
    . = 4;
    __bsg_x = 4; __bsg_y = 8; __bsg_id = 12; __bsg_grp_org_x = 16; __bsg_grp_org_y = 20;
    __bsg_tile_group_id_x = 24; __bsg_tile_group_id_y = 28; __bsg_tile_group_id = 32;
    __bsg_grid_dim_x = 36; __bsg_grid_dim_y = 40; __bsg_tile_group_dim_x = 44; __bsg_tile_group_dim_y = 48;
    .data : { . += 48; *(.data .data.* .sdata .sdata.*) } :scratchpad
    .bss : { *(.bss .bss.* .sbss .sbss.* COMMON) } :scratchpad
    ASSERT(. <= 4096, "scratchpad overflow: the variables take more than 4096 bytes; put large ones in the section .dram")

    . = 0x80000000;
    /* Any of the program's own functions may be a kernel, while unused library code is dropped. */
    .text : { KEEP(*kernel.o(.text .text.*)) *(.text .text.*) } :code
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) *(.dram .dram.*) } :dram
    .init_array : { KEEP(*(.init_array .init_array.*)) } :dram
    ASSERT(SIZEOF(.init_array) == 0, "nothing runs the constructors of global variables: make them constexpr")

    /* The same for every program, so that tensors stay where they are. */
    _bsg_dram_end_addr = 0x80100000;
    ASSERT(. <= _bsg_dram_end_addr, "the code and constants take more than 1 MiB: pass large data as tensors")
    /DISCARD/ : { *(.eh_frame .comment) }
}
