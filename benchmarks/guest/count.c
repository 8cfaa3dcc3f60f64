/* A QEMU plug-in that counts the guest's instructions and watches its memory.

   The guest marks a moment by a system call whose first argument is MARK. Each mark prints the instructions so far,
   and the most memory that the guest has held. The count is exact only while the guest runs one thread. */

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

#define MARK 0x7a11c0de
#define SAMPLE_EVERY 5000000

/* Version 1 of QEMU's interface, whose header Debian does not ship. */
struct block;
typedef void on_syscall(uint64_t, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                        uint64_t, uint64_t);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct block *));
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *, int operation, void *counter, uint64_t amount);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t, on_syscall *);
size_t qemu_plugin_tb_n_insns(const struct block *);
enum { ADD = 0 };
int qemu_plugin_version = 1;

static uint64_t instructions, sampled_at, peak_kb, guest_start, guest_end;

/* QEMU's own memory lies outside the guest's range of addresses. */
static uint64_t resident_kb(void) {
  FILE *maps = fopen("/proc/self/smaps", "r");
  char line[4400];
  uint64_t start = 0, first, last, kb, total = 0;
  while (fgets(line, sizeof line, maps))
    if (sscanf(line, "%" SCNx64 "-%" SCNx64, &first, &last) == 2)
      start = first;
    else if (start >= guest_start && start < guest_end && sscanf(line, "Rss: %" SCNu64, &kb) == 1)
      total += kb;
  fclose(maps);
  return total;
}

static void translated(uint64_t plugin, struct block *block) {
  qemu_plugin_register_vcpu_tb_exec_inline(block, ADD, &instructions, qemu_plugin_tb_n_insns(block));
}

/* Memory is given back only by a system call, so its peaks come just before one. */
static void called(uint64_t plugin, unsigned cpu, int64_t number, uint64_t first, uint64_t a2, uint64_t a3,
                   uint64_t a4, uint64_t a5, uint64_t a6, uint64_t a7, uint64_t a8) {
  if (first == MARK || instructions - sampled_at > SAMPLE_EVERY) {
    uint64_t now = resident_kb();
    peak_kb = now > peak_kb ? now : peak_kb;
    sampled_at = instructions;
  }
  if (first == MARK) fprintf(stderr, "\n@mark %" PRIu64 " %" PRIu64 "\n", instructions, peak_kb);
}

int qemu_plugin_install(uint64_t plugin, const void *about, int count, char **arguments) {
  if (count != 1 || sscanf(arguments[0], "guest=%" SCNx64 "-%" SCNx64, &guest_start, &guest_end) != 2) return 1;
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, translated);
  qemu_plugin_register_vcpu_syscall_cb(plugin, called);
  return 0;
}
