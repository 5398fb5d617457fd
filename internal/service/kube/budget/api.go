package budget

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Both resources are in no namespace, so that no namespace's users can write them.
const summaryResource, partResource = "budgets", "budgetparts"

const (
	// requestPatience bounds each request, as a node does nothing else for its total meanwhile.
	requestPatience = 5 * time.Second
	// requestsPerSecond is for all of a node's totals together.
	requestsPerSecond = 50
)

var groupVersion = schema.GroupVersion{Group: "nettb.github.io", Version: "v1"}

// object is a Part or a summary in the API server. Copies share what is in its spec, which nothing changes.
type object[T Part | summary] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              T `json:"spec"`
}

type list[T Part | summary] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []object[T] `json:"items"`
}

func (o *object[T]) DeepCopyObject() runtime.Object {
	return &object[T]{o.TypeMeta, *o.DeepCopy(), o.Spec}
}

func (l *list[T]) DeepCopyObject() runtime.Object {
	return &list[T]{l.TypeMeta, *l.DeepCopy(), slices.Clone(l.Items)}
}

// NewClient asks the server nothing yet.
func NewClient(config *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	for kind, value := range map[string]runtime.Object{
		"Budget": &object[summary]{}, "BudgetList": &list[summary]{}, "BudgetPart": &object[Part]{}, "BudgetPartList": &list[Part]{},
	} {
		scheme.AddKnownTypeWithName(groupVersion.WithKind(kind), value)
	}
	metav1.AddToGroupVersion(scheme, groupVersion)
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion, config.ContentType = "/apis", &groupVersion, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.QPS, config.Burst = requestsPerSecond, requestsPerSecond
	return rest.RESTClientFor(config)
}

// api makes the requests for one total.
type api struct {
	Key
	client *rest.RESTClient
	// owner is the namespace, with which the objects are deleted.
	owner types.UID
}

func (a api) labels() labels.Set {
	return labels.Set{"namespace": a.Namespace, "direction": a.Direction.String()}
}

func (a api) summaryName() string { return a.Namespace + "." + a.Direction.String() }

func (a api) partName(node string) string {
	if name := a.summaryName() + "." + node; len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	return fmt.Sprintf("%s.%x", a.summaryName(), sha256.Sum224([]byte(node)))
}

// watch is a copy of some objects. An informer would fill it from a list one by one, and so show moments that never were.
type watch[T Part | summary] struct {
	store     cache.Store
	reflector *cache.Reflector
}

func newWatch[T Part | summary](a api, resource string, narrow func(*metav1.ListOptions)) watch[T] {
	store := cache.NewStore(cache.MetaNamespaceKeyFunc)
	source := cache.NewFilteredListWatchFromClient(a.client, resource, metav1.NamespaceAll, narrow)
	return watch[T]{store, cache.NewReflectorWithOptions(source, &object[T]{}, store, cache.ReflectorOptions{Name: resource})}
}

func (w watch[T]) objects() (all []*object[T], isListed bool) {
	isListed = w.reflector.LastSyncResourceVersion() != ""
	for _, stored := range w.store.List() {
		all = append(all, stored.(*object[T]))
	}
	return all, isListed
}

// put makes an object if there is no version, and otherwise replaces that version. It returns the new one.
func put[T Part | summary](ctx context.Context, a api, resource, name, version string, spec T) (string, error) {
	request := a.client.Post().Resource(resource)
	if version != "" {
		request = a.client.Put().Resource(resource).Name(name)
	}
	return versionIn[T](request.Timeout(requestPatience).Body(&object[T]{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: a.labels(), ResourceVersion: version,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: a.Namespace, UID: a.owner}},
		// This asks the server to keep no list of who wrote which field, which each watch would carry.
		ManagedFields: []metav1.ManagedFieldsEntry{{}},
	}}).Do(ctx))
}

func versionIn[T Part | summary](result rest.Result) (string, error) {
	var stored object[T]
	err := result.Into(&stored)
	return stored.ResourceVersion, err
}

// partVersion is empty if the node has no part.
func (a api) partVersion(ctx context.Context, node string) (string, error) {
	version, err := versionIn[Part](a.client.Get().Resource(partResource).Name(a.partName(node)).Timeout(requestPatience).Do(ctx))
	return version, unlessAbsent(err)
}

// delete takes no version for whichever is there.
func (a api) delete(ctx context.Context, resource, name, version string) error {
	options := &metav1.DeleteOptions{}
	if version != "" {
		options.Preconditions = &metav1.Preconditions{ResourceVersion: &version}
	}
	return unlessAbsent(a.client.Delete().Resource(resource).Name(name).Timeout(requestPatience).Body(options).Do(ctx).Error())
}

func unlessAbsent(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (a api) hasPods(ctx context.Context, node string) (bool, error) {
	running := fields.AndSelectors(fields.OneTermEqualSelector("spec.nodeName", node),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)), fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)))
	var pods corev1.PodList
	err := a.client.Get().AbsPath("/api/v1/namespaces", a.Namespace, "pods").Param("fieldSelector", running.String()).Param("limit", "1").
		Timeout(requestPatience).Do(ctx).Into(&pods)
	return len(pods.Items) > 0 || pods.Continue != "", err
}
