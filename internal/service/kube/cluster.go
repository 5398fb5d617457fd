package kube

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nettb/nettb/internal/service/kube/budget"
)

// cluster is the agent's view of the API server: this node's pods, and all namespaces. It keeps
// what it last saw while the server is away.
type cluster struct {
	node             string
	client, budgets  *rest.RESTClient
	pods, namespaces cache.Store
	informers        []cache.Controller
	// changed rings when something that decides a limit is new.
	changed alarm
}

// alarm wakes the survey once, however often it has rung.
type alarm chan struct{}

func (a alarm) ring() {
	select {
	case a <- struct{}{}:
	default:
	}
}

// connect asks the server nothing yet. With no kubeconfig it uses the pod's service account.
func connect(kubeconfig, node string) (*cluster, error) {
	config, err := rest.InClusterConfig()
	if kubeconfig != "" {
		config, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("find the cluster: %w; run as a pod, or name a --kubeconfig", err)
	}
	// The typed clients would link in every API group, and the agent needs only the core one.
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType, config.UserAgent = runtime.ContentTypeProtobuf, "nettb-agent"
	c := &cluster{node: node, changed: make(alarm, 1)}
	if c.client, err = rest.RESTClientFor(config); err != nil {
		return nil, fmt.Errorf("find the cluster: %w", err)
	}
	if c.budgets, err = budget.NewClient(config); err != nil {
		return nil, fmt.Errorf("find the cluster: %w", err)
	}
	c.pods = watch(c, "pods", fields.OneTermEqualSelector("spec.nodeName", node), trimPod)
	c.namespaces = watch(c, "namespaces", fields.Everything(), trimNamespace)
	return c, nil
}

// object is a pointer to one of the API's types.
type object[T any] interface {
	*T
	runtime.Object
}

// watch keeps a store of what trim leaves of each object.
func watch[T any, P object[T]](c *cluster, resource string, selector fields.Selector, trim func(P) P) cache.Store {
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(c.client, resource, metav1.NamespaceAll, selector),
		ObjectType:    P(new(T)),
		Transform:     func(whole any) (any, error) { return trim(whole.(P)), nil },
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { c.changed.ring() },
			DeleteFunc: func(any) { c.changed.ring() },
			UpdateFunc: func(old, now any) {
				if !reflect.DeepEqual(old, now) {
					c.changed.ring()
				}
			},
		},
	})
	c.informers = append(c.informers, informer)
	return store
}

func trimMeta(meta metav1.ObjectMeta) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, DeletionTimestamp: meta.DeletionTimestamp}
	for name, value := range meta.Annotations {
		if isBandwidth(name) {
			metav1.SetMetaDataAnnotation(&kept, name, value)
		}
	}
	return kept
}

// trimPod keeps the address, as a new one is a sign of a new sandbox.
func trimPod(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: trimMeta(pod.ObjectMeta),
		Spec:       corev1.PodSpec{HostNetwork: pod.Spec.HostNetwork},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP},
	}
}

func trimNamespace(namespace *corev1.Namespace) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: trimMeta(namespace.ObjectMeta)}
}

func (c *cluster) run(ctx context.Context) {
	var running sync.WaitGroup
	for _, informer := range c.informers {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	running.Wait()
}

// awaitSync returns once every store has been filled, or ctx has ended.
func (c *cluster) awaitSync(ctx context.Context) {
	for _, informer := range c.informers {
		cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	}
}

func listOf[T any](store cache.Store) (objects []*T) {
	for _, stored := range store.List() {
		objects = append(objects, stored.(*T))
	}
	return objects
}
