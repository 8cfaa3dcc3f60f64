/* Records why a call or a kernel failed. */
#include <stdarg.h>
#include <stdio.h>

#include "machine.h"

hb_fault_t latest_fault;

const hb_fault_t *hb_emulator_fault(void) { return &latest_fault; }

int refuse(int status, const char *format, ...) {
    latest_fault = (hb_fault_t){.x = -1, .y = -1};
    va_list values;
    va_start(values, format);
    vsnprintf(latest_fault.message, sizeof latest_fault.message, format, values);
    va_end(values);
    return status;
}

bool fault(const tile *tile, const char *format, ...) {
    latest_fault = (hb_fault_t){.x = tile->place.x, .y = tile->place.y, .pc = tile->pc};
    va_list values;
    va_start(values, format);
    vsnprintf(latest_fault.message, sizeof latest_fault.message, format, values);
    va_end(values);
    return false;
}
