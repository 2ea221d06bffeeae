/* A GenTL producer with one camera, for tests. Its registers, faults, description and sensor all lie
 * in the file "<this library>.state", which gentl_producer.py maps too, from this process or another. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "registers.h" /* written by gentl_producer.py */

enum { OK = 0, NOT_IMPLEMENTED = -1003, IN_USE = -1004, DENIED = -1005, IO = -1010, TIMEOUT = -1011,
       NOT_AVAILABLE = -1014, TOO_SMALL = -1016 };
enum { STRING = 1, INT32 = 5, UINT32 = 6, UINT64 = 8, PTR = 10, BOOL8 = 11, SIZET = 12 };
enum { MOST_BUFFERS = 1024, XML_ADDRESS = 4096 };
#define INFO int32_t *type, void *out, size_t *size

typedef void *Handle;
typedef struct {
    uint8_t *data;
    size_t size;
    void *user;
    enum { HELD, QUEUED, FILLED } place;
    uint64_t frame_id, time_ns;
    int incomplete;
} Buffer;

static struct { volatile int64_t reg[XML_ADDRESS / 8]; char xml[XML_BYTES]; uint16_t sensor[]; } *state;
#define REG(name) state->reg[name]
static size_t state_size;
static char tl, interface, device, remote, stream, event;
static Buffer buffers[MOST_BUFFERS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t sensor_thread;
static volatile int streaming, triggers;

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static int give(int kind, const void *value, size_t length, INFO) {
    if (type) *type = kind;
    if (out && *size < length) return TOO_SMALL;
    if (out) memcpy(out, value, length);
    *size = length;
    return OK;
}
#define TEXT(text) give(STRING, text, strlen(text) + 1, type, out, size)
#define NAME(text) give(STRING, text, strlen(text) + 1, NULL, out, size)
#define VALUE(kind, c_type, value) give(kind, &(c_type){value}, sizeof(c_type), type, out, size)

/* The camera */

static size_t pixel_bytes(void) { return (REG(PixelFormat) >> 16 & 0xFF) > 8 ? 2 : 1; }
static size_t row_bytes(void) { return REG(Width) * pixel_bytes() + REG(padding); }

static void read_out(uint8_t *data) {
    int64_t code = REG(PixelFormat) & 0xFF, bin = REG(BinningHorizontal);
    int shift = code == 1 ? 8 : code == 3 ? 6 : code == 5 ? 4 : 0;
    for (int64_t y = 0; y < REG(Height); y++)
        for (int64_t x = 0; x < REG(Width); x++) {
            uint32_t sum = 0;
            for (int64_t cell = 0; cell < bin * bin; cell++) {
                int64_t u = (x + REG(OffsetX)) * bin + cell % bin, v = (y + REG(OffsetY)) * bin + cell / bin;
                if (REG(ReverseX)) u = REG(SensorWidth) - 1 - u;
                if (REG(ReverseY)) v = REG(SensorHeight) - 1 - v;
                sum += state->sensor[v * REG(SensorWidth) + u];
            }
            uint16_t value = sum / (bin * bin) >> shift;
            memcpy(data + y * row_bytes() + x * pixel_bytes(), &value, pixel_bytes());
        }
}

static void expose(void) {
    pthread_mutex_lock(&lock);
    uint64_t frame_id = REG(exposures) + 1;
    Buffer *buffer = buffers;
    while (buffer < buffers + MOST_BUFFERS && buffer->place != QUEUED) buffer++;
    if (REG(drop_next) > 0) {
        REG(drop_next)--;
    } else if (buffer < buffers + MOST_BUFFERS && !REG(silent) && !REG(unplugged)) {
        buffer->incomplete = REG(incomplete_next) > 0;
        if (buffer->incomplete) REG(incomplete_next)--;
        else read_out(buffer->data);
        buffer->frame_id = frame_id;
        buffer->time_ns = REG(frozen_clock) ? 1 : now_ns();
        buffer->place = FILLED;
    }
    REG(exposures) = frame_id;
    pthread_mutex_unlock(&lock);
}

static void *run_sensor(void *unused) {
    for (int answered = 0; streaming; usleep(REG(TriggerMode) ? 500 : 4000)) {
        if (!REG(acquiring) || (REG(TriggerMode) && answered == triggers)) continue;
        answered = triggers;
        if (REG(on_demand)) REG(images_wanted)++;
        while (streaming && REG(images_served) < REG(images_wanted)) usleep(500);
        if (streaming) expose();
    }
    return NULL;
}

/* Library and ports */

int GCInitLib(void) {
    if (state) return IN_USE;
    Dl_info library;
    char path[4096];
    dladdr(GCInitLib, &library);
    snprintf(path, sizeof path, "%s.state", library.dli_fname);
    int file = open(path, O_RDWR);
    if (file < 0) return IO;
    state_size = lseek(file, 0, SEEK_END);
    state = mmap(NULL, state_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return close(file);
}
int GCCloseLib(void) { munmap(state, state_size); state = NULL; return OK; }
int GCGetInfo(int command, INFO) {
    if (command == 9 || command == 10) return VALUE(UINT32, uint32_t, command == 9 ? 1 : 5);
    return command == 8 ? VALUE(INT32, int32_t, 0) : TEXT(command == 4 ? "Custom" : "test producer");
}
int GCGetLastError(int *code, void *out, size_t *size) { *code = -1001; return NAME("as the test asked"); }
int GCReadPort(Handle port, uint64_t address, void *out, size_t *size) {
    if (REG(unplugged)) return IO;
    memcpy(out, (char *)state + address, *size);
    return OK;
}
int GCWritePort(Handle port, uint64_t address, const void *value, size_t *size) {
    if (REG(unplugged)) return IO;
    if (address / 8 == TriggerSoftware) triggers++;
    else if (address / 8 == AcquisitionStart || address / 8 == AcquisitionStop)
        REG(acquiring) = address / 8 == AcquisitionStart;
    else if (address / 8 != REG(deaf_register)) memcpy((char *)state + address, value, *size);
    return OK;
}
int GCGetPortInfo(Handle port, int command, INFO) {
    if (command >= 5 && command <= 10) return VALUE(BOOL8, uint8_t, command == 5 || command == 7 || command == 8);
    return TEXT("Device");
}
int GCGetNumPortURLs(Handle port, uint32_t *count) { *count = 1; return port == &remote ? OK : NOT_AVAILABLE; }
int GCGetPortURLInfo(Handle port, uint32_t index, int command, INFO) {
    char url[64];
    snprintf(url, sizeof url, "local:camera.xml;%x;%zx", XML_ADDRESS, strlen(state->xml));
    return command == 0 && port == &remote ? TEXT(url) : NOT_AVAILABLE;
}
int GCGetPortURL(Handle port, void *out, size_t *size) { return GCGetPortURLInfo(port, 0, 0, NULL, out, size); }

/* Events: only "new buffer" */

int GCRegisterEvent(Handle source, int kind, Handle *out) { *out = &event; return kind == 1 ? OK : NOT_IMPLEMENTED; }
int EventGetInfo(Handle handle, int command, INFO) {
    return command == 0 ? VALUE(INT32, int32_t, 1) : VALUE(SIZET, size_t, command >= 3 ? 2 * sizeof(void *) : 0);
}
int EventGetData(Handle handle, void *out, size_t *size, uint64_t timeout_ms) {
    for (uint64_t start_ns = now_ns();; usleep(250)) {
        Buffer *oldest = NULL;
        pthread_mutex_lock(&lock);
        for (Buffer *buffer = buffers; buffer < buffers + MOST_BUFFERS; buffer++)
            if (buffer->place == FILLED && (!oldest || buffer->frame_id < oldest->frame_id)) oldest = buffer;
        if (oldest) oldest->place = HELD;
        pthread_mutex_unlock(&lock);
        if (oldest) return give(0, (void *[]){oldest, oldest->user}, 2 * sizeof(void *), NULL, out, size);
        if ((now_ns() - start_ns) / 1000000 >= timeout_ms) return TIMEOUT;
    }
}

/* System, interface and device */

int TLOpen(Handle *out) { *out = &tl; return OK; }
int TLGetInfo(Handle handle, int command, INFO) { return GCGetInfo(command, type, out, size); }
int TLUpdateInterfaceList(Handle handle, uint8_t *changed, uint64_t timeout) { if (changed) *changed = 1; return OK; }
int TLGetNumInterfaces(Handle handle, uint32_t *count) { *count = 1; return OK; }
int TLGetInterfaceID(Handle handle, uint32_t index, void *out, size_t *size) { return NAME("interface"); }
int IFGetInfo(Handle handle, int command, INFO) { return TEXT(command == 2 ? "Custom" : "interface"); }
int TLGetInterfaceInfo(Handle handle, char *id, int command, INFO) { return IFGetInfo(0, command, type, out, size); }
int TLOpenInterface(Handle handle, char *id, Handle *out) { *out = &interface; return OK; }
int IFUpdateDeviceList(Handle handle, uint8_t *changed, uint64_t timeout) { if (changed) *changed = 1; return OK; }
int IFGetNumDevices(Handle handle, uint32_t *count) { *count = !REG(unplugged); return OK; }
int IFGetDeviceID(Handle handle, uint32_t index, void *out, size_t *size) { return NAME("camera"); }
int DevGetInfo(Handle handle, int command, INFO) {
    const char *texts[] = {"camera", "benchlab", "Test camera", "Custom", "camera", NULL, "", SERIAL, "1.0"};
    return command == 5 ? VALUE(INT32, int32_t, 1) : command < 9 ? TEXT(texts[command]) : NOT_AVAILABLE;
}
int IFGetDeviceInfo(Handle handle, char *id, int command, INFO) { return DevGetInfo(0, command, type, out, size); }
int IFOpenDevice(Handle handle, char *id, int access, Handle *out) { *out = &device; return REG(busy) ? DENIED : OK; }
int DevGetPort(Handle handle, Handle *out) { *out = &remote; return OK; }
int DevGetNumDataStreams(Handle handle, uint32_t *count) { *count = 1; return OK; }
int DevGetDataStreamID(Handle handle, uint32_t index, void *out, size_t *size) { return NAME("stream"); }
int DevOpenDataStream(Handle handle, char *id, Handle *out) { *out = &stream; return OK; }

/* Stream */

int DSGetInfo(Handle handle, int command, INFO) {
    switch (command) {
    case 0: return TEXT("stream");
    case 7: return VALUE(SIZET, size_t, row_bytes() * REG(Height));
    case 8: return VALUE(BOOL8, uint8_t, streaming);
    case 9: return VALUE(BOOL8, uint8_t, 1);
    case 10: return TEXT("Custom");
    case 12: case 13: return VALUE(SIZET, size_t, 1);
    }
    return NOT_AVAILABLE;
}
int DSAnnounceBuffer(Handle handle, void *data, size_t size, void *user, Handle *out) {
    Buffer *buffer = buffers;
    while (buffer->data) buffer++;
    *buffer = (Buffer){data, size, user};
    *out = buffer;
    return OK;
}
int DSRevokeBuffer(Handle handle, Buffer *buffer, void **data, void **user) {
    if (data) *data = buffer->data;
    if (user) *user = buffer->user;
    *buffer = (Buffer){0};
    return OK;
}
int DSQueueBuffer(Handle handle, Buffer *buffer) {
    pthread_mutex_lock(&lock);
    memset(buffer->data, 0xEE, buffer->size); /* whoever kept a view of it will notice */
    buffer->place = QUEUED;
    return pthread_mutex_unlock(&lock);
}
int DSFlushQueue(Handle handle, int operation) {
    pthread_mutex_lock(&lock);
    for (int index = 0; index < MOST_BUFFERS; index++) buffers[index].place = HELD;
    return pthread_mutex_unlock(&lock);
}
int DSStartAcquisition(Handle handle, int flags, uint64_t count) {
    if (streaming) return IN_USE;
    streaming = 1, triggers = 0;
    return pthread_create(&sensor_thread, NULL, run_sensor, NULL);
}
int DSStopAcquisition(Handle handle, int flags) {
    if (!streaming) return OK;
    streaming = 0;
    return pthread_join(sensor_thread, NULL);
}
int DSClose(Handle handle) { DSStopAcquisition(handle, 0); memset(buffers, 0, sizeof buffers); return OK; }
int DSGetBufferInfo(Handle handle, Buffer *buffer, int command, INFO) {
    switch (command) {
    case 0: return VALUE(PTR, void *, buffer->data);
    case 1: case 9: return VALUE(SIZET, size_t, buffer->size);
    case 2: return VALUE(PTR, void *, buffer->user);
    case 3: case 28: return VALUE(UINT64, uint64_t, buffer->time_ns);
    case 7: return VALUE(BOOL8, uint8_t, buffer->incomplete);
    case 10: return VALUE(SIZET, size_t, REG(Width));
    case 11: return VALUE(SIZET, size_t, REG(Height));
    case 14: return VALUE(SIZET, size_t, REG(padding));
    case 16: return VALUE(UINT64, uint64_t, buffer->frame_id);
    case 19: return VALUE(SIZET, size_t, 1);
    case 20: return VALUE(UINT64, uint64_t, REG(PixelFormat));
    }
    return NOT_AVAILABLE;
}

#define DOES_NOTHING(name) int name() { return OK; }
DOES_NOTHING(GCUnregisterEvent) DOES_NOTHING(EventFlush) DOES_NOTHING(EventKill)
DOES_NOTHING(TLClose) DOES_NOTHING(IFClose) DOES_NOTHING(DevClose)

#define ABSENT(name) int name() { return NOT_IMPLEMENTED; }
ABSENT(EventGetDataInfo) ABSENT(DSAllocAndAnnounceBuffer) ABSENT(DSGetBufferID) ABSENT(GCReadPortStacked)
ABSENT(GCWritePortStacked) ABSENT(DSGetBufferChunkData) ABSENT(IFGetParentTL) ABSENT(DevGetParentIF)
ABSENT(DSGetParentDev) ABSENT(DSGetNumBufferParts) ABSENT(DSGetBufferPartInfo) ABSENT(DSGetNumFlows)
ABSENT(DSAnnounceCompositeBuffer) ABSENT(DSGetFlowInfo) ABSENT(DSGetNumBufferSegments)
ABSENT(DSGetBufferSegmentInfo)
