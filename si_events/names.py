"""The scheduler's vocabulary: enum values, and the names of resources, attributes and tags."""

from enum import IntEnum


class EventType(IntEnum):
    UNKNOWN_EVENTRECORD_TYPE = 0
    REQUEST = 1
    APP = 2
    NODE = 3
    QUEUE = 4
    USERGROUP = 5


class Change(IntEnum):
    NONE = 0
    SET = 1
    ADD = 2
    REMOVE = 3


class Detail(IntEnum):
    DETAILS_NONE = 0

    REQUEST_CANCEL = 100
    REQUEST_ALLOC = 101
    REQUEST_TIMEOUT = 102

    APP_ALLOC = 200
    APP_REQUEST = 201
    APP_REJECT = 202
    APP_NEW = 203
    APP_ACCEPTED = 204
    APP_STARTING = 205
    APP_RUNNING = 206
    APP_COMPLETING = 207
    APP_COMPLETED = 208
    APP_FAILING = 209
    APP_FAILED = 210
    APP_RESUMING = 211
    APP_EXPIRED = 212
    APP_CANNOTRUN_QUEUE = 213
    APP_RUNNABLE_QUEUE = 214
    APP_CANNOTRUN_QUOTA = 215
    APP_RUNNABLE_QUOTA = 216

    NODE_DECOMISSION = 300
    NODE_READY = 301
    NODE_SCHEDULABLE = 302
    NODE_ALLOC = 303
    NODE_CAPACITY = 304
    NODE_OCCUPIED = 305
    NODE_RESERVATION = 306

    QUEUE_CONFIG = 400
    QUEUE_DYNAMIC = 401
    QUEUE_TYPE = 402
    QUEUE_MAX = 403
    QUEUE_GUARANTEED = 404
    QUEUE_APP = 405
    QUEUE_ALLOC = 406
    QUEUE_PREEMPTION = 407

    ALLOC_CANCEL = 500
    ALLOC_PREEMPT = 501
    ALLOC_TIMEOUT = 502
    ALLOC_REPLACED = 503
    ALLOC_NODEREMOVED = 504

    UG_USER_LIMIT = 600
    UG_GROUP_LIMIT = 601
    UG_APP_LINK = 602
    UG_USER_RESOURCE = 603
    UG_GROUP_RESOURCE = 604


# Resources
VCORE = "vcore"  # thousandths of a core
MEMORY = "memory"  # bytes
PODS = "pods"
EPHEMERAL_STORAGE = "ephemeral-storage"
HUGEPAGES_PREFIX = "hugepages-"
NVIDIA_GPU = "nvidia.com/gpu"

# Node attributes
ARCH = "si/arch"
HOSTNAME = "si/hostname"
RACKNAME = "si/rackname"
OS = "si/os"
INSTANCE_TYPE = "si/instance-type"
ZONE = "si/zone"
REGION = "si/region"
LOCAL_IMAGES = "si/local-images"
NODE_PARTITION = "si/node-partition"
# The Kubernetes shim sends these two, and none of the above.
SHIM_HOSTNAME = "si.io/hostname"
SHIM_RACKNAME = "si.io/rackname"

# Tags of requests and allocations
APPLICATION_ID = "si/application-id"
CONTAINER_IMAGE = "si/container-image"
CONTAINER_PORTS = "si/container-ports"
NAMESPACE = "kubernetes.io/meta/namespace"
POD_NAME = "kubernetes.io/meta/podName"
LABEL_PREFIX = "kubernetes.io/label/"
ANNOTATION_PREFIX = "kubernetes.io/annotation/"
REQUIRED_NODE = "yunikorn.apache.org/requiredNode"
CREATION_TIME = "creationTime"  # epoch seconds
FOREIGN = "foreign"  # on another scheduler's pod; one of the next two
FOREIGN_DEFAULT = "default"
FOREIGN_STATIC = "static"

# Tags of applications
NAMESPACE_QUOTA = "namespace.resourcequota"
NAMESPACE_GUARANTEED = "namespace.resourceguaranteed"
NAMESPACE_MAX_APPS = "namespace.resourcemaxapps"
CREATE_FORCE = "application.create.force"

# Values with a special meaning
DEFAULT_PARTITION = "default"
ROOT_QUEUE = "root"
RECOVERY_QUEUE = "root.@recovery@"
UNKNOWN_INSTANCE_TYPE = "UNKNOWN"
