openapi: 3.0.3
info:
  title: hutch-vmm
  version: 1.16.1
  description: |
    The REST API of one microVM, served over HTTP/1.1 on a Unix socket. It is Firecracker's, at the
    version above; what hutch adds is marked `x-extension`.

    `x-phase` says whether an operation is allowed only before the microVM starts, or only after.
    `x-not-supported` marks what Firecracker has and hutch does not have yet. A route that it lists
    is always refused. A field that it marks is refused unless it is null, 0, false or `None`.

    The lengths of strings are in bytes of UTF-8. Duplicate fields are refused.

    A connection beyond the limit gets a 503 with an `Error`, whatever it asks.
servers:
  - url: http://localhost

x-not-supported:
  /balloon/reporting: [get, patch]
  /drives: [delete]
  /hotplug/memory: [get, put, patch]
  /network-interfaces: [delete]
  /pmem: [put, patch, delete]

paths:
  /:
    get:
      operationId: describeInstance
      summary: The microVM's name and state.
      responses:
        "200":
          description: The microVM.
          content: {application/json: {schema: {$ref: "#/components/schemas/InstanceInfo"}}}
        "400": {$ref: "#/components/responses/Fault"}

  /version:
    get:
      operationId: getFirecrackerVersion
      summary: The versions of the API and of hutch.
      responses:
        "200":
          description: The versions.
          content: {application/json: {schema: {$ref: "#/components/schemas/Version"}}}
        "400": {$ref: "#/components/responses/Fault"}

  /vm/config:
    get:
      operationId: getExportVmConfig
      summary: Everything that is configured, in the form that `--config-file` takes.
      responses:
        "200":
          description: The configuration.
          content: {application/json: {schema: {$ref: "#/components/schemas/FullVmConfiguration"}}}
        "400": {$ref: "#/components/responses/Fault"}

  /machine-config:
    get:
      operationId: getMachineConfiguration
      summary: The vCPUs and memory. Until they are set, 1 vCPU and 128 MiB.
      responses:
        "200":
          description: The machine.
          content: {application/json: {schema: {$ref: "#/components/schemas/MachineConfiguration"}}}
        "400": {$ref: "#/components/responses/Fault"}
    put:
      operationId: putMachineConfiguration
      summary: Sets the vCPUs and memory. Fields that are left out go back to their defaults.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/MachineConfiguration"}}}
      responses: &applied
        "204": {description: Done.}
        "400": {$ref: "#/components/responses/Fault"}
    patch:
      operationId: patchMachineConfiguration
      summary: Changes the fields that are given and not null. There must be one.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/MachineUpdate"}}}
      responses: *applied

  /boot-source:
    put:
      operationId: putGuestBootSource
      summary: Sets the kernel. Its files are opened now, and read when the microVM starts.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/BootSource"}}}
      responses: *applied

  /drives/{drive_id}:
    put:
      operationId: putGuestDriveByID
      summary: Adds a drive, or replaces the one with this id. Its file is opened now.
      x-phase: before
      parameters:
        - {name: drive_id, in: path, required: true, schema: {$ref: "#/components/schemas/PathId"}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Drive"}}}
      responses: *applied
    patch:
      operationId: patchGuestDriveByID
      summary: Gives a drive another file or new limits, or both.
      x-phase: after
      parameters:
        - {name: drive_id, in: path, required: true, schema: {$ref: "#/components/schemas/PathId"}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PartialDrive"}}}
      responses: *applied

  /network-interfaces/{iface_id}:
    put:
      operationId: putGuestNetworkInterfaceByID
      summary: Adds an interface, or replaces the one with this id. Its TAP is opened now.
      x-phase: before
      parameters:
        - {name: iface_id, in: path, required: true, schema: {$ref: "#/components/schemas/PathId"}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NetworkInterface"}}}
      responses: *applied
    patch:
      operationId: patchGuestNetworkInterfaceByID
      summary: Gives an interface new limits.
      x-phase: after
      parameters:
        - {name: iface_id, in: path, required: true, schema: {$ref: "#/components/schemas/PathId"}}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PartialNetworkInterface"}}}
      responses: *applied

  /vsock:
    put:
      operationId: putGuestVsock
      summary: Adds the vsock device, or replaces it and removes the old socket.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Vsock"}}}
      responses: *applied

  /entropy:
    put:
      operationId: putEntropyDevice
      summary: Adds the entropy device.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/EntropyDevice"}}}
      responses: *applied

  /mmds/config:
    put:
      operationId: putMmdsConfig
      summary: Turns the metadata service on for some interfaces, and off for the others.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/MmdsConfig"}}}
      responses: *applied

  /mmds:
    get:
      operationId: getMmds
      summary: The metadata, or `{}` if there is none.
      description: &needs_service
        Once the microVM has started, this is refused unless an interface has the service.
      responses:
        "200":
          description: The metadata.
          content: {application/json: {schema: {$ref: "#/components/schemas/Metadata"}}}
        "400": {$ref: "#/components/responses/Fault"}
    put:
      operationId: putMmds
      summary: Replaces the metadata.
      description: *needs_service
      requestBody: &metadata
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Metadata"}}}
      responses: &stored
        "204": {description: Done.}
        "413":
          description: The metadata would be over `--mmds-size-limit`. Nothing has changed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        "400": {$ref: "#/components/responses/Fault"}
    patch:
      operationId: patchMmds
      summary: Merges into metadata that has been put, as RFC 7396 says.
      description: *needs_service
      requestBody: *metadata
      responses: *stored

  /logger:
    put:
      operationId: putLogger
      summary: Changes the log. Fields that are left out keep their values, except for the level.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Logger"}}}
      responses: *applied

  /metrics:
    put:
      operationId: putMetrics
      summary: Names the file for the metrics. It can be named only once.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Metrics"}}}
      responses: *applied

  /serial:
    put:
      operationId: putSerialDevice
      summary: Sets where the serial port writes, and how fast. Replaces an earlier request.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SerialDevice"}}}
      responses: *applied

  /actions:
    put:
      operationId: createSyncAction
      summary: Starts the microVM, writes its metrics, or presses Ctrl-Alt-Del on its keyboard.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/InstanceActionInfo"}}}
      responses: *applied

  /vm:
    patch:
      operationId: patchVm
      summary: Pauses or resumes the vCPUs and the devices. Doing either twice is harmless.
      x-phase: after
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Vm"}}}
      responses: *applied

  /snapshot/create:
    put:
      operationId: createSnapshot
      summary: Saves the microVM, which must be paused unless the snapshot is live.
      x-phase: after
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotCreateParams"}}}
      responses:
        "200":
          description: Saved, by a request that used an extension.
          content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotInfo"}}}
        "204": {description: Saved.}
        "400": {$ref: "#/components/responses/Fault"}

  /snapshot/load:
    put:
      operationId: loadSnapshot
      summary: Restores a microVM, in a monitor that has not been given any part of one.
      description: If the snapshot itself cannot be loaded, the monitor replies and then exits with 1.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotLoadParams"}}}
      responses: *applied

  /cpu-config:
    put:
      operationId: putCpuConfiguration
      summary: Changes the CPU that the guest is shown. It is checked against the host at the start.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CpuConfig"}}}
      responses: *applied

  /balloon:
    get:
      operationId: describeBalloonConfig
      summary: The balloon's settings. Refused if there is none.
      responses:
        "200":
          description: The balloon.
          content: {application/json: {schema: {$ref: "#/components/schemas/Balloon"}}}
        "400": {$ref: "#/components/responses/Fault"}
    put:
      operationId: putBalloon
      summary: Adds the balloon, or replaces it.
      x-phase: before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Balloon"}}}
      responses: *applied
    patch:
      operationId: patchBalloon
      summary: Changes the balloon's target size, once the guest's driver is up.
      x-phase: after
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/BalloonUpdate"}}}
      responses: *applied

  /balloon/statistics:
    get:
      operationId: describeBalloonStats
      summary: What the guest last reported. Refused if the interval is 0.
      x-phase: after
      responses:
        "200":
          description: The statistics.
          content: {application/json: {schema: {$ref: "#/components/schemas/BalloonStats"}}}
        "400": {$ref: "#/components/responses/Fault"}
    patch:
      operationId: patchBalloonStatsInterval
      summary: Changes the interval, though not to or from 0.
      x-phase: after
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/BalloonStatsUpdate"}}}
      responses: *applied

  /balloon/hinting/start:
    patch:
      operationId: startBalloonHinting
      summary: Asks the guest to give up its free pages.
      x-phase: after
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: "#/components/schemas/BalloonStartCmd"}}}
      responses: *applied

  /balloon/hinting/stop:
    patch:
      operationId: stopBalloonHinting
      summary: Ends the run, which lets the guest use those pages again.
      x-phase: after
      requestBody:
        required: false
        content: {application/json: {schema: {nullable: true, description: Is ignored.}}}
      responses: *applied

  /balloon/hinting/status:
    get:
      operationId: describeBalloonHinting
      summary: How far a run of hinting has got.
      x-phase: after
      responses:
        "200":
          description: The last command of each side.
          content: {application/json: {schema: {$ref: "#/components/schemas/BalloonHintingStatus"}}}
        "400": {$ref: "#/components/responses/Fault"}

  /memory/mappings:
    get:
      operationId: getMemoryMappings
      summary: Where the guest's RAM is in the monitor's process. From E2B's fork, as the next two.
      x-phase: after
      x-extension: true
      responses:
        "200":
          description: The regions.
          content: {application/json: {schema: {$ref: "#/components/schemas/MemoryMappings"}}}
        "400": {$ref: "#/components/responses/Fault"}

  /memory:
    get:
      operationId: getMemory
      summary: The pages that are in memory, and those of them that are all zeroes.
      x-phase: after
      x-extension: true
      responses:
        "200":
          description: The bitmaps.
          content: {application/json: {schema: {$ref: "#/components/schemas/MemoryInfo"}}}
        "400": {$ref: "#/components/responses/Fault"}

  /memory/dirty:
    get:
      operationId: getDirtyMemory
      summary: The pages that a diff would hold. The microVM must be paused.
      x-phase: after
      x-extension: true
      responses:
        "200":
          description: The bitmap.
          content: {application/json: {schema: {$ref: "#/components/schemas/DirtyMemory"}}}
        "400": {$ref: "#/components/responses/Fault"}

components:
  responses:
    Fault:
      description: The request is refused, and has changed nothing.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Error:
      type: object
      additionalProperties: false
      required: [fault_message]
      properties:
        fault_message: {type: string, description: Names the field or the cause.}

    PathId:
      type: string
      pattern: '^([-\w]|[^\x00-\x7f])+$'
      description: Must equal the id in the body.

    InstanceInfo:
      type: object
      additionalProperties: false
      required: [id, state, vmm_version, app_name]
      properties:
        id: {type: string, description: The value of `--id`.}
        state: {type: string, enum: [Not started, Running, Paused]}
        vmm_version: {type: string, description: The version of the API.}
        app_name: {type: string, enum: [Firecracker]}

    Version:
      type: object
      additionalProperties: false
      required: [firecracker_version, hutch_version]
      properties:
        firecracker_version: {type: string, description: The version of the API.}
        hutch_version: {type: string, x-extension: true}

    FullVmConfiguration:
      type: object
      description: What is not set is null or empty. `logger`, `metrics` and `serial` are never reported.
      required: [boot-source, drives]
      properties:
        logger: {nullable: true, allOf: [{$ref: "#/components/schemas/Logger"}]}
        metrics: {nullable: true, allOf: [{$ref: "#/components/schemas/Metrics"}]}
        serial:
          {nullable: true, x-extension: true, allOf: [{$ref: "#/components/schemas/SerialDevice"}]}
        machine-config:
          {nullable: true, allOf: [{$ref: "#/components/schemas/MachineConfiguration"}]}
        boot-source: {$ref: "#/components/schemas/BootSource"}
        drives: {type: array, items: {$ref: "#/components/schemas/Drive"}}
        network-interfaces:
          {type: array, nullable: true, items: {$ref: "#/components/schemas/NetworkInterface"}}
        mmds-config: {nullable: true, allOf: [{$ref: "#/components/schemas/MmdsConfig"}]}
        vsock: {nullable: true, allOf: [{$ref: "#/components/schemas/Vsock"}]}
        entropy: {nullable: true, allOf: [{$ref: "#/components/schemas/EntropyDevice"}]}
        balloon: {nullable: true, allOf: [{$ref: "#/components/schemas/Balloon"}]}
        cpu-config:
          nullable: true
          allOf: [{$ref: "#/components/schemas/CpuConfig"}]
          description: Never reported. A config file may give the path of a file in its place.
        memory-hotplug: &missing {type: object, nullable: true, x-not-supported: true}
        pmem: {type: array, nullable: true, items: {type: object, x-not-supported: true}}

    MachineConfiguration:
      type: object
      additionalProperties: false
      required: [vcpu_count, mem_size_mib]
      properties:
        vcpu_count: &vcpu_count
          type: integer
          minimum: 1
          maximum: 32
          description: With `smt`, 1 or an even number.
        mem_size_mib: &mem_size_mib {type: integer, minimum: 1, maximum: 4194304}
        smt: {type: boolean, default: false, description: Two threads per core. x86_64 only.}
        track_dirty_pages: {type: boolean, default: false}
        huge_pages:
          type: string
          enum: [None, 2M, Transparent]
          default: None
          description: The last two need an even `mem_size_mib`.
        cpu_template: &cpu_template
          type: string
          nullable: true
          enum: [None, C3, T2, T2S, T2CL, T2A, V1N1, null]
          deprecated: true
          x-not-supported: true

    MachineUpdate:
      type: object
      additionalProperties: false
      minProperties: 1
      properties:
        vcpu_count: {<<: *vcpu_count, nullable: true}
        mem_size_mib: {<<: *mem_size_mib, nullable: true}
        smt: {type: boolean, nullable: true}
        track_dirty_pages: {type: boolean, nullable: true}
        huge_pages: {type: string, nullable: true, enum: [None, 2M, Transparent, null]}
        cpu_template: *cpu_template

    BootSource:
      type: object
      additionalProperties: false
      required: [kernel_image_path]
      properties:
        kernel_image_path:
          type: string
          maxLength: 4095
          description: An ELF vmlinux or a bzImage; on aarch64, an Image. Reported as empty until it is set.
        initrd_path: {type: string, nullable: true, minLength: 1, maxLength: 4095}
        boot_args:
          type: string
          nullable: true
          maxLength: 2047
          description: |
            Replaces the default command line. The monitor adds the root drive and the devices,
            ahead of any ` -- `.

    Drive:
      type: object
      additionalProperties: false
      required: [drive_id, is_root_device, path_on_host]
      properties:
        drive_id: {type: string, minLength: 1, maxLength: 127}
        partuuid:
          type: string
          nullable: true
          maxLength: 63
          description: The partition that holds the root file system, if the whole drive does not.
        is_root_device: {type: boolean, description: One drive may be. It becomes /dev/vda.}
        cache_type:
          type: string
          enum: [Unsafe, Writeback]
          default: Unsafe
          description: With Writeback the guest can flush, and the host then syncs.
        is_read_only: {type: boolean, nullable: true, default: false}
        path_on_host:
          {type: string, minLength: 1, maxLength: 4095, description: A file or a block device.}
        layers:
          allOf: [{$ref: "#/components/schemas/Layers"}]
          x-extension: true
          description: |
            Copy-on-write layers on `path_on_host`, which is then only read. The last takes the
            writes, and is made if it is missing or empty. Reported only if there are any.
        rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
        io_engine:
          type: string
          nullable: true
          enum: [Sync, Async, null]
          default: Sync
          description: Async uses io_uring.
        socket: {type: string, nullable: true, minLength: 1, x-not-supported: true}

    PartialDrive:
      type: object
      additionalProperties: false
      description: Has `path_on_host`, `rate_limiter` or both.
      required: [drive_id]
      properties:
        drive_id: {type: string, minLength: 1, maxLength: 127}
        path_on_host:
          allOf: [{$ref: "#/components/schemas/Path"}]
          nullable: true
          description: Is opened anew, and the guest is told its size. Refused if there are layers.
        rate_limiter: {$ref: "#/components/schemas/RateLimiter"}

    Layers:
      type: array
      nullable: true
      maxItems: 255
      description: From the bottom up.
      items: {type: string, minLength: 1, maxLength: 4095}

    NetworkInterface:
      type: object
      additionalProperties: false
      required: [iface_id, host_dev_name]
      properties:
        iface_id: {type: string, minLength: 1, maxLength: 127}
        host_dev_name: {type: string, minLength: 1, maxLength: 15, description: A TAP device.}
        guest_mac:
          type: string
          nullable: true
          pattern: '^[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}$'
          description: No two interfaces may have the same. With none, the guest makes one up.
        mtu: {type: integer, nullable: true, minimum: 68, maximum: 65535}
        rx_rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
        tx_rate_limiter: {$ref: "#/components/schemas/RateLimiter"}

    PartialNetworkInterface:
      type: object
      additionalProperties: false
      required: [iface_id]
      properties:
        iface_id: {type: string, minLength: 1, maxLength: 127}
        rx_rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
        tx_rate_limiter: {$ref: "#/components/schemas/RateLimiter"}

    Vsock:
      type: object
      additionalProperties: false
      required: [guest_cid, uds_path]
      properties:
        guest_cid:
          {type: integer, minimum: 0, maximum: 4294967295, description: Linux needs 3 or more.}
        uds_path:
          type: string
          minLength: 1
          maxLength: 107
          description: The host's socket, which is created now and must not exist.
        vsock_id: {type: string, nullable: true, deprecated: true, description: Has no meaning.}

    EntropyDevice:
      type: object
      additionalProperties: false
      properties:
        rate_limiter: {$ref: "#/components/schemas/RateLimiter"}

    MmdsConfig:
      type: object
      additionalProperties: false
      required: [network_interfaces]
      properties:
        version:
          type: string
          enum: [V1, V2]
          default: V1
          description: With V2, a guest needs a token to read. V1 is deprecated.
        network_interfaces:
          type: array
          minItems: 1
          maxItems: 17
          items: {type: string, minLength: 1, maxLength: 127}
          description: The ids of interfaces that exist already.
        ipv4_address:
          type: string
          nullable: true
          pattern: '^169\.254\.[0-9]{1,3}\.[0-9]{1,3}$'
          default: 169.254.169.254
          description: From 169.254.1.0 to 169.254.254.255.
        imds_compat:
          type: boolean
          default: false
          description: Answer the guest in text, whatever its `Accept` header says.

    Metadata:
      nullable: true
      description: Any JSON value. Of two equal keys, the last counts.

    RateLimiter:
      type: object
      nullable: true
      additionalProperties: false
      description: |
        A request needs tokens from both buckets: one for each byte, and one for itself. In a PATCH,
        a bucket that is given starts again, full, and one that is left out stays as it is.
      properties:
        bandwidth: {$ref: "#/components/schemas/TokenBucket"}
        ops: {$ref: "#/components/schemas/TokenBucket"}

    TokenBucket:
      type: object
      nullable: true
      description: With a `size` or a `refill_time` of 0 it sets no limit, and is reported as null.
      required: [size, refill_time]
      properties:
        size: {type: integer, format: int64, minimum: 0}
        refill_time:
          {type: integer, format: int64, minimum: 0, description: Milliseconds from empty to full.}
        one_time_burst:
          type: integer
          format: int64
          nullable: true
          minimum: 0
          description: Further tokens, which are spent first and never come back.

    Metrics:
      type: object
      required: [metrics_path]
      properties:
        metrics_path:
          allOf: [{$ref: "#/components/schemas/Path"}]
          description: A file, which is created if need be, or a FIFO, which needs no reader.

    SerialDevice:
      type: object
      additionalProperties: false
      properties:
        serial_out_path:
          allOf: [{$ref: "#/components/schemas/Path"}]
          nullable: true
          description: A file or a FIFO in place of standard output. The port then has no input.
        rate_limiter:
          allOf: [{$ref: "#/components/schemas/TokenBucket"}]
          description: Of bytes. Output beyond the limit is dropped.

    Logger:
      type: object
      additionalProperties: false
      properties:
        log_path:
          type: string
          nullable: true
          minLength: 1
          maxLength: 4095
          description: A file, which is created if need be, or a FIFO, which needs no reader.
        level:
          type: string
          nullable: true
          enum: ["Off", Error, Warn, Warning, Info, Debug, Trace, null]
          default: Info
          x-any-case: true
        show_level: {type: boolean, nullable: true}
        show_log_origin: {type: boolean, nullable: true}
        module:
          type: string
          nullable: true
          maxLength: 127
          description: Only source files whose path starts with this, such as `devices/`, log.

    InstanceActionInfo:
      type: object
      additionalProperties: false
      required: [action_type]
      properties:
        action_type:
          type: string
          enum: [InstanceStart, FlushMetrics, SendCtrlAltDel]
          description: |
            The first is for before the microVM starts, and can be tried again after a failure. The
            others are for afterwards, and SendCtrlAltDel is for x86 alone.

    Vm:
      type: object
      additionalProperties: false
      required: [state]
      properties:
        state: {type: string, enum: [Paused, Resumed]}

    CpuConfig:
      type: object
      additionalProperties: false
      properties:
        kvm_capabilities:
          type: array
          maxItems: 64
          description: The host must have `N`, and need not have `!N`.
          items: {type: string, pattern: '^!?[0-9]+$'}
        cpuid_modifiers:
          type: array
          maxItems: 256
          items:
            type: object
            required: [leaf, subleaf, flags, modifiers]
            properties:
              leaf: &number {type: string, maxLength: 159, pattern: '^(0x[0-9A-Fa-f]+|0b[01]+)$'}
              subleaf: *number
              flags: &u32 {type: integer, minimum: 0, maximum: 4294967295}
              modifiers:
                type: array
                maxItems: 16
                items:
                  type: object
                  required: [register, bitmap]
                  properties:
                    register: {type: string, enum: [eax, ebx, ecx, edx]}
                    bitmap: &bitmap
                      type: string
                      maxLength: 159
                      pattern: '^(0b)?[01x_]*$'
                      description: An `x` keeps the bit. The last character is bit 0.
        msr_modifiers: &addressed
          type: array
          maxItems: 256
          items: {type: object, required: [addr, bitmap], properties: {addr: *number, bitmap: *bitmap}}
        reg_modifiers: {<<: *addressed, description: On aarch64 only. The two above are on x86_64 only.}
        vcpu_features:
          type: array
          maxItems: 7
          description: Refused unless it is empty.
          items: {type: object, required: [index, bitmap], properties: {index: *u32, bitmap: *bitmap}}

    Balloon:
      type: object
      additionalProperties: false
      required: [amount_mib, deflate_on_oom]
      properties:
        amount_mib: &amount_mib {<<: *u32, description: No more than `mem_size_mib`.}
        deflate_on_oom: {type: boolean}
        stats_polling_interval_s: &interval
          {type: integer, minimum: 0, maximum: 65535, description: 0 for no statistics.}
        free_page_hinting: {type: boolean, default: false}
        free_page_reporting: {type: boolean, default: false}

    BalloonUpdate:
      type: object
      additionalProperties: false
      required: [amount_mib]
      properties: {amount_mib: *amount_mib}

    BalloonStatsUpdate:
      type: object
      additionalProperties: false
      required: [stats_polling_interval_s]
      properties: {stats_polling_interval_s: *interval}

    BalloonStats:
      type: object
      additionalProperties: false
      description: Pages are of 4 KiB. A statistic is left out until the guest has reported it.
      required: [target_pages, actual_pages, target_mib, actual_mib]
      properties:
        target_pages: *u32
        actual_pages: *u32
        target_mib: *u32
        actual_mib: *u32
        swap_in: &u64 {type: integer, minimum: 0, format: uint64}
        swap_out: *u64
        major_faults: *u64
        minor_faults: *u64
        free_memory: *u64
        total_memory: *u64
        available_memory: *u64
        disk_caches: *u64
        hugetlb_allocations: *u64
        hugetlb_failures: *u64
        oom_kill: *u64
        alloc_stall: *u64
        async_scan: *u64
        direct_scan: *u64
        async_reclaim: *u64
        direct_reclaim: *u64

    BalloonStartCmd:
      type: object
      properties:
        acknowledge_on_stop:
          {type: boolean, default: true, description: Ends the run when the guest has finished.}

    BalloonHintingStatus:
      type: object
      additionalProperties: false
      description: A command is 0 for stop, 1 for done, or the id of a run.
      required: [host_cmd, guest_cmd]
      properties: {host_cmd: *u32, guest_cmd: {<<: *u32, nullable: true}}

    MemoryMappings:
      type: object
      additionalProperties: false
      required: [mappings]
      properties:
        mappings:
          type: array
          items:
            type: object
            additionalProperties: false
            description: As in the Uffd handshake. All are in bytes.
            required: [base_host_virt_addr, size, offset, page_size]
            properties:
              {base_host_virt_addr: *u64, size: *u64, offset: *u64, page_size: *u64, page_size_kib: *u64}

    MemoryInfo:
      type: object
      additionalProperties: false
      required: [resident, empty]
      properties:
        resident: &pages {type: array, items: *u64, description: A bit for each `page_size` of RAM.}
        empty: *pages

    DirtyMemory:
      type: object
      additionalProperties: false
      required: [bitmap]
      properties: {bitmap: *pages}

    Path: {type: string, minLength: 1, maxLength: 4095}

    SnapshotCreateParams:
      type: object
      additionalProperties: false
      required: [snapshot_path]
      properties:
        snapshot_type:
          type: string
          enum: [Full, Diff]
          default: Full
          description: A diff for a memory file of the right size is merged into it.
        snapshot_path: {$ref: "#/components/schemas/Path"}
        mem_file_path:
          allOf: [{$ref: "#/components/schemas/Path"}]
          nullable: true
          description: With none, as in E2B's fork, the client saves memory by itself.
        live:
          type: boolean
          nullable: true
          x-extension: true
          description: |
            Pauses a running microVM only to fork a writer. The reply comes when the files are whole,
            and other connections are served until then.
        drives:
          type: array
          nullable: true
          maxItems: 17
          x-extension: true
          description: The drives to freeze. A live snapshot must name every writable one.
          items:
            type: object
            additionalProperties: false
            required: [drive_id, top_layer]
            properties:
              drive_id: {type: string, minLength: 1, maxLength: 127}
              top_layer:
                allOf: [{$ref: "#/components/schemas/Path"}]
                description: A missing or empty file, which takes the drive's writes from now on.

    DriveOverride:
      type: object
      additionalProperties: false
      x-extension: true
      description: What is left out is as it was saved.
      required: [drive_id]
      properties:
        drive_id: {type: string, minLength: 1, maxLength: 127}
        path_on_host: {allOf: [{$ref: "#/components/schemas/Path"}], nullable: true}
        layers: {$ref: "#/components/schemas/Layers"}
        top_layer:
          allOf: [{$ref: "#/components/schemas/Path"}]
          nullable: true
          description: Goes on `layers`, and takes this microVM's writes. A frozen drive needs one.
        flattened:
          type: boolean
          nullable: true
          description: "`path_on_host` holds what the saved layers did. This is not checked."

    SnapshotInfo:
      type: object
      additionalProperties: false
      x-extension: true
      description: Every file that a restore needs.
      required: [snapshot_path, drives, pause_us]
      properties:
        snapshot_path: {type: string}
        mem_file_path: {type: string}
        drives: {type: array, items: {$ref: "#/components/schemas/DriveOverride"}}
        pause_us: {type: integer, description: How long the snapshot needed the guest to stand still.}

    SnapshotLoadParams:
      type: object
      additionalProperties: false
      description: Has exactly one of `mem_backend` and `mem_file_path`.
      required: [snapshot_path]
      properties:
        snapshot_path: {$ref: "#/components/schemas/Path"}
        mem_file_path:
          allOf: [{$ref: "#/components/schemas/Path"}]
          nullable: true
          deprecated: true
        mem_backend:
          type: object
          nullable: true
          additionalProperties: false
          required: [backend_type, backend_path]
          properties:
            backend_type: {type: string, enum: [File, Uffd]}
            backend_path:
              allOf: [{$ref: "#/components/schemas/Path"}]
              description: The memory file, or the socket on which a page server listens.
            use_memfd: {type: boolean, nullable: true, x-not-supported: true}
            use_sync_wp: {type: boolean, nullable: true, x-not-supported: true}
        track_dirty_pages: {type: boolean, nullable: true, description: Is not inherited.}
        huge_pages:
          type: string
          nullable: true
          enum: [Snapshot, None, 2M, Transparent, null]
          default: Snapshot
          description: 2M needs Uffd.
        drive_overrides:
          type: array
          nullable: true
          maxItems: 17
          x-extension: true
          items: {$ref: "#/components/schemas/DriveOverride"}
        enable_diff_snapshots:
          type: boolean
          nullable: true
          deprecated: true
          description: The same as `track_dirty_pages`.
        resume_vm: {type: boolean, nullable: true}
        network_overrides:
          type: array
          nullable: true
          maxItems: 17
          items:
            type: object
            required: [iface_id, host_dev_name]
            properties:
              iface_id: {type: string, minLength: 1, maxLength: 127}
              host_dev_name: {type: string, minLength: 1, maxLength: 15}
        vsock_override:
          type: object
          nullable: true
          required: [uds_path]
          properties:
            uds_path: {type: string, minLength: 1, maxLength: 107}
        clock_realtime:
          type: boolean
          nullable: true
          description: Advances the guest's clocks by the time since the snapshot. x86_64 only.
