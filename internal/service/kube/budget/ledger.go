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

const (
	resource = "budgetparts"
	// requestPatience bounds each request, as a node does nothing else for its total meanwhile.
	requestPatience = 5 * time.Second
	// requestsPerSecond is for all of a node's totals together.
	requestsPerSecond = 50
)

var groupVersion = schema.GroupVersion{Group: "nettb.github.io", Version: "v1"}

// BudgetPart is a Part in the API server. It is in no namespace, so that no namespace's users can write it.
type BudgetPart struct { //nolint:revive // a type's name is its kind
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Part `json:"spec"`
}

// BudgetPartList is what a list returns.
type BudgetPartList struct { //nolint:revive // a type's name is its kind
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []BudgetPart `json:"items"`
}

func (p *BudgetPart) DeepCopyObject() runtime.Object {
	return &BudgetPart{p.TypeMeta, *p.DeepCopy(), p.Spec}
}

// DeepCopyObject shares the items' labels, which nothing changes.
func (l *BudgetPartList) DeepCopyObject() runtime.Object {
	return &BudgetPartList{l.TypeMeta, *l.DeepCopy(), slices.Clone(l.Items)}
}

// NewClient asks the server nothing yet.
func NewClient(config *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(groupVersion, &BudgetPart{}, &BudgetPartList{})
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

// apiLedger is the ledger in the API server.
type apiLedger struct {
	Key
	client *rest.RESTClient
	// owner is the namespace, with which the parts are deleted.
	owner types.UID
	// An informer would fill its store from a list one by one, and so show moments that never were.
	store     cache.Store
	reflector *cache.Reflector
}

func newLedger(client *rest.RESTClient, key Key, owner types.UID) *apiLedger {
	l := &apiLedger{Key: key, client: client, owner: owner, store: cache.NewStore(cache.MetaNamespaceKeyFunc)}
	watcher := cache.NewFilteredListWatchFromClient(client, resource, metav1.NamespaceAll, func(options *metav1.ListOptions) {
		options.LabelSelector = l.labels().String()
	})
	l.reflector = cache.NewReflectorWithOptions(watcher, &BudgetPart{}, l.store, cache.ReflectorOptions{Name: resource})
	return l
}

func (l *apiLedger) labels() labels.Set {
	return labels.Set{"namespace": l.Namespace, "direction": l.Direction.String()}
}

func (l *apiLedger) nameOf(node string) string {
	prefix := l.Namespace + "." + l.Direction.String() + "."
	if len(prefix+node) > validation.DNS1123SubdomainMaxLength {
		return fmt.Sprintf("%s%x", prefix, sha256.Sum224([]byte(node)))
	}
	return prefix + node
}

func (l *apiLedger) parts() (parts []Part, isListed bool) {
	if l.reflector.LastSyncResourceVersion() == "" {
		return nil, false
	}
	for _, stored := range l.store.List() {
		object := stored.(*BudgetPart)
		part := object.Spec
		part.version = object.ResourceVersion
		parts = append(parts, part)
	}
	return parts, true
}

func (l *apiLedger) put(ctx context.Context, part Part) error {
	object := &BudgetPart{Spec: part, ObjectMeta: metav1.ObjectMeta{
		Name: l.nameOf(part.Node), Labels: l.labels(), ResourceVersion: part.version,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: l.Namespace, UID: l.owner}},
		// This asks the server to keep no list of who wrote which field, which would double what each watch carries.
		ManagedFields: []metav1.ManagedFieldsEntry{{}},
	}}
	request := l.client.Post().Resource(resource)
	if part.version != "" {
		request = l.client.Put().Resource(resource).Name(object.Name)
	}
	return request.Timeout(requestPatience).Body(object).Do(ctx).Error()
}

// remove takes a part with no version for whichever is there.
func (l *apiLedger) remove(ctx context.Context, part Part) error {
	options := &metav1.DeleteOptions{}
	if part.version != "" {
		options.Preconditions = &metav1.Preconditions{ResourceVersion: &part.version}
	}
	err := l.client.Delete().Resource(resource).Name(l.nameOf(part.Node)).Timeout(requestPatience).Body(options).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (l *apiLedger) hasPods(ctx context.Context, node string) (bool, error) {
	running := fields.AndSelectors(fields.OneTermEqualSelector("spec.nodeName", node),
		fields.OneTermNotEqualSelector("status.phase", string(corev1.PodSucceeded)), fields.OneTermNotEqualSelector("status.phase", string(corev1.PodFailed)))
	var pods corev1.PodList
	err := l.client.Get().AbsPath("/api/v1/namespaces", l.Namespace, "pods").Param("fieldSelector", running.String()).Param("limit", "1").
		Timeout(requestPatience).Do(ctx).Into(&pods)
	return len(pods.Items) > 0 || pods.Continue != "", err
}
